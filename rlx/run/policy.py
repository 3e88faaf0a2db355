"""One seed's policy, apart from the run that trained it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rlx.config.schema import Config
from rlx.core.errors import UsageError
from rlx.core.imports import importing_from
from rlx.core.streams import Streams
from rlx.envs.task import Task
from rlx.envs.team import TeamTask
from rlx.evaluation.episodes import as_evaluated
from rlx.run.build import Parts, build
from rlx.run.storage.archive import explaining_misfit
from rlx.run.storage.folder import policy_file_name
from rlx.run.storage.policies import StoredPolicy, as_on_disk

_NO_REPLAY = {"_target_": "rlx.replay.uniform:NoReplay"}


@dataclass(frozen=True)
class Policy:
    """Call it with one observation, as the environment gives it, for the action to give back.

    With several agents, observations, masks and actions are dicts by agent, as in PettingZoo.
    """

    parts: Parts
    seed: int
    step: int  # Of training, at which the policy was saved.
    which: str  # `last`, `best`, or the name that a callback saved it under.
    folder: Path  # Its seed's.
    working_directory: Path
    variant: str = ""  # In its files' names, it marks how it is played otherwise than in the run.

    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        if isinstance(self.task, TeamTask):
            return self._team_actions(self.task, observation, action_mask or {})
        observations = self.task.observations
        packed = np.array([observations.pack(observation)], observations.dtype)
        if packed.shape[1:] != observations.shape:
            raise UsageError(
                f"The policy takes one observation from {observations.space}, not shape {packed.shape[1:]}."
            )
        if action_mask is None:
            action_mask = self.task.mask_in(observation)
        if (action_mask is not None) != self.task.has_action_masks:
            advice = "Pass its action_mask too." if self.task.has_action_masks else "Leave the mask out."
            raise UsageError(
                f"{self.task.name} has {'' if self.task.has_action_masks else 'no '}action masks. {advice}"
            )
        action, _ = self.parts.algorithm.act(packed, None if action_mask is None else np.array([action_mask], bool))
        return self.task.env_actions(action)[0]

    def _team_actions(self, team: TeamTask, observations: Any, masks: dict[Any, Any]) -> dict[Any, Any]:
        layout, keys = team.layout, [agent.key for agent in team.layout.agents]
        if not isinstance(observations, dict) or not observations.keys() <= set(keys):
            raise UsageError(f"The policy takes a dict of observations by agent, from among {keys}.")
        row, action_mask = np.empty((1, len(layout.blank)), np.float32), np.empty((1, layout.choices), bool)
        layout.write(row[0], action_mask[0], observations, {key: {"action_mask": mask} for key, mask in masks.items()})
        act = as_evaluated(self.parts.algorithm.act, team, self._streams)
        (joint,), _ = act(row, action_mask if team.has_action_masks else None)
        return {agent.key: agent.env_action(joint) for agent in layout.agents if agent.key in observations}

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
