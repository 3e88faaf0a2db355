"""One seed's policy, apart from the run that trained it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rlx.config.schema import Config
from rlx.core.errors import UsageError
from rlx.core.imports import importing_from
from rlx.core.streams import Streams
from rlx.envs.observations import stacked
from rlx.envs.task import Task
from rlx.envs.team import TeamTask
from rlx.run.build import Parts, build
from rlx.run.policy_inputs import in_even_batches, packed_inputs, state_rows, team_inputs
from rlx.run.storage.archive import explaining_misfit
from rlx.run.storage.folder import policy_file_name
from rlx.run.storage.policies import StoredPolicy, as_on_disk

_NO_REPLAY = {"_target_": "rlx.replay.uniform:NoReplay"}


@dataclass(frozen=True)
class Policy:
    """Call it with one observation, as the environment gives it, for the action to give back.

    A batch, as a Gymnasium vector environment gives it, gets a batch of actions.
    With several agents, observations, masks and actions are dicts by agent, as in PettingZoo.
    """

    parts: Parts
    seed: int
    step: int  # Of training, at which the policy was saved.
    which: str  # `last`, `best`, or the name that a callback saved it under.
    folder: Path  # Its seed's.
    working_directory: Path
    variant: str = ""  # In its files' names, it marks how it is played otherwise than in the run.

    def __call__(self, observation: Any, action_mask: Any = None, *, state: Any = ..., sample: bool = False) -> Any:
        """With `sample`, actions are drawn from the policy's distribution.

        Given a `state`, which is None when an episode starts, it returns the action and the next state.
        """
        task, evaluator = self.task, replace(self.parts.evaluator, sample=sample, state_size=0)
        act, size = evaluator.for_episodes(self.parts.algorithm.act, self._streams, 0), self.parts.algorithm.state_size
        if size and state is ...:
            raise UsageError(
                "This policy has memory. Call it as `action, state = policy(observation, state=state)`, "
                "with state=None at the start of each episode."
            )
        if isinstance(task, TeamTask):
            packed, masks, is_batch = *team_inputs(task, observation, action_mask or {}), False
        else:
            packed, masks, is_batch = packed_inputs(task, observation, action_mask)
        states = state_rows(None if state is ... else state, (len(packed), size) if is_batch else (size,))
        actions, states = in_even_batches(act, packed, masks, states)
        if isinstance(task, TeamTask):
            action = {a.key: a.env_action(actions[0]) for a in task.layout.agents if a.key in observation}
        else:
            each = task.env_actions(actions)
            action = stacked(task.action_space, each) if is_batch else each[0]
        return action if state is ... else (action, states if is_batch else states[0])

    @cached_property
    def _streams(self) -> Streams:
        return Streams([self.seed], "calls")

    @property
    def task(self) -> Task:
        return self.parts.evaluator.task

    @property
    def module(self) -> nn.Module:
        """A batch of packed observations in; the actions, counted from 0, and every action's score out."""
        return self.parts.algorithm.actor(0).eval()

    def file(self, name: str, suffix: str) -> Path:
        """Where a product of this policy goes."""
        seed = "" if self.folder.name == f"seed_{self.seed}" else f"_{self.seed}"
        return self.folder / f"{name}_{self.which}{seed}{self.variant}{suffix}"

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Makes the run's own modules importable, and uses the threads that suit its network."""
        threads = torch.get_num_threads()
        torch.set_num_threads(int(self.parts.config.threads) // self.parts.algorithm.torch_users)
        try:
            with importing_from(self.working_directory):
                yield
        finally:
            torch.set_num_threads(threads)


def build_policy(
    config: Config, working_directory: Path, stored: StoredPolicy, device: str = "cpu", cores: int | None = None
) -> Policy:
    """An algorithm of its own holds the weights, so using the policy disturbs no run."""
    alone = {"seed": stored.seed, "seeds": 1, "device": device, "threads": "auto", "replay": _NO_REPLAY}
    if device != config.device and config.compile is True:
        alone["compile"] = False  # The run's choice was made for another device.
    with importing_from(working_directory):
        parts = build(config.model_copy(update=alone), cores, trains=False)
    with explaining_misfit(stored.folder / policy_file_name(stored.which)):
        for name, tensor in parts.algorithm.policies().items():
            tensor[0] = torch.as_tensor(stored.weights[name]).reshape(tensor.shape[1:])
        parts.algorithm.set_policy_attributes(as_on_disk(stored.attributes))
    return Policy(parts, stored.seed, stored.step, stored.which, stored.folder, working_directory)
