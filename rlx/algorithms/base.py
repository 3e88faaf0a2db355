"""What an algorithm is given, and what the training loop needs from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlx.backend import Backend
from rlx.backend.attributes import OwnAttributes
from rlx.backend.runtime import Execution, Runtime
from rlx.backend.stacked_module import StackedModule
from rlx.core.component import Component
from rlx.core.errors import UsageError
from rlx.core.state import Stateful
from rlx.core.streams import Streams
from rlx.core.types import Array, Metrics, Unit
from rlx.envs.collector import Collector
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Task
from rlx.envs.views import View
from rlx.evaluation.episodes import Evaluator
from rlx.networks.memory import refuse_large_batch
from rlx.networks.table import Table
from rlx.networks.torso import MakeTorso, Network

_SMALL_BATCH = 4_096


@dataclass(frozen=True)
class Setup:
    """The choices that the config makes outside `algo`."""

    name: str  # As in `algo=dqn`.
    task: Task
    seeds: Sequence[int]
    network: Component
    replay: Component
    rewards: RewardRule
    device: torch.device
    threads: int  # The most that it may use.
    execution: Execution
    is_users: bool  # The algorithm or the network is a user's own.
    episodes: int | None  # The budget, if there is one in episodes.
    only_episodes: bool  # There is none in steps, so an algorithm that can may count episodes instead.
    trains: bool  # False where it is built only to hold a saved policy.

    def backend(self, algorithm: Algorithm) -> Backend:
        return Backend(Runtime(algorithm, self.seeds, self.device, self.execution, is_users=self.is_users))

    def make_network(self, outputs: int, *, extra_inputs: int = 0) -> nn.Module:
        """The config's network with a linear head. It takes observations, and then `extra_inputs` more numbers."""
        return Network(self.task, self.make_torso, outputs, extra_inputs)

    def refuse_large_batch(self, stack: StackedModule, rows: int, settings: str = "algo.batch_size") -> None:
        """`rows` are each seed's. A small batch is not worth the trial pass."""
        if self.trains and rows * len(self.seeds) > _SMALL_BATCH:
            form = self.task.observations
            example = torch.as_tensor(np.zeros((2, *form.shape), form.dtype), device=self.device)
            refuse_large_batch(stack.modules[0], example, rows * len(self.seeds), settings)

    @property
    def make_torso(self) -> MakeTorso:
        if self.network.target is Table:
            raise UsageError(f"algo={self.name} trains a network, and network=table is for tabular methods.")
        return MakeTorso(self.network, self.task, self.name)

    def make_table(self) -> Table:
        if self.network.target is not Table:
            raise UsageError(
                f"algo={self.name} keeps a table, and cannot use network={self.network.name} on {self.task.name}. "
                "For a network, use algo=dqn or algo=deep_sarsa."
            )
        self.task.is_tabulated = True
        return self.network(task=self.task)

    def refuse_replay(self, reason: str) -> None:
        if "capacity" in dict(self.replay.arguments):
            raise UsageError(f"algo={self.name} {reason}, so replay={self.replay.name} has no meaning. Leave it out.")


class ValueTable(NamedTuple):
    """The result of a method that has a number for every state."""

    labels: Sequence[object]
    values: Array  # [seeds, states]
    actions: Array  # [seeds, states], counted from 0.
    q: Array  # [seeds, states, actions]
    action_mask: Array  # The same shape.


class Algorithm(Stateful, ABC):
    """Trains all seeds together, inside `with algorithm:`. Arrays of metrics have one entry for each seed.

    A checkpoint holds what each class of it lists in `saved`, and all the data that a user's subclass keeps.
    """

    saved: ClassVar[tuple[str, ...]] = ("steps",)
    gamma: float
    steps = 0  # Used so far by each seed, in `unit`.
    unit: Unit = "steps"
    stride = 1  # `steps` grows by multiples of this.
    collector: Collector | None = None
    predicts_values = True
    can_sample = False  # `act` takes `streams`, and then draws its actions from the policy.
    state_size = 0  # Of a policy with memory. `act` then takes each row's `state`, and moves it on in place.
    has_converged = False
    torch_users = 1  # Threads that run torch at the same time, and so share the cores.

    @classmethod
    def check_task(cls, name: str, task: Task) -> None:
        """Refuse a kind of task that `algo=name` is not for."""
        if task.agent_names:
            raise UsageError(
                f"algo={name} is not for agents that act at once, as in {task.name}. Use {task.suggested_algorithms}."
            )

    @property
    def schedule_step(self) -> int:
        return self.steps

    def saved_names(self) -> list[str]:
        declared = (name for cls in reversed(type(self).__mro__) for name in vars(cls).get("saved", ()))
        return [*dict.fromkeys(declared), "_own"]

    @cached_property
    def _own(self) -> OwnAttributes:
        return OwnAttributes(self, self.saved_names())

    def __enter__(self) -> None:
        if self.collector:
            self.collector.open()

    def __exit__(self, *exception: object) -> None:
        if self.collector:
            self.collector.close()

    @abstractmethod
    def iterate(self, until: int) -> None:
        """Collect, learn what is due, and advance `steps`. The loop has something to do at step `until`."""

    @abstractmethod
    def act(self, observation: Array, action_mask: Array | None) -> tuple[Array, Array]:
        """Evaluation's action and predicted value for each row. Each seed has an equal run of rows."""

    @abstractmethod
    def policies(self) -> dict[str, Tensor]:
        """All that `act` depends on, and so what a policy file holds: live tensors with a leading axis of seeds."""

    @abstractmethod
    def actor(self, seed_index: int) -> nn.Module:
        """One seed's policy alone: observations and action masks in; the action and every action's score out."""

    @abstractmethod
    def report(self) -> Metrics:
        """Over the time since the last report."""

    @abstractmethod
    def faults(self) -> dict[int, str]:
        """Why seeds cannot go on, by their index in the run."""

    @abstractmethod
    def nbytes(self, steps: int | None = None) -> int:
        """Roughly the size of the state, in memory or in a checkpoint: at its largest, or after `steps`."""

    def policy_networks(self) -> dict[str, StackedModule]:
        """Those whose plain attributes a policy file holds too."""
        return {}

    def get_policy_attributes(self, seed_index: int) -> dict[str, Any]:
        """What one seed's policy keeps in Python, as plain data and live arrays."""
        networks = self.policy_networks().items()
        return {name: stack.get_attributes(seed_index) for name, stack in networks if stack.is_users}

    def set_policy_attributes(self, stored: dict[str, Any]) -> None:
        """For an algorithm that holds one saved policy."""
        for name, stack in self.policy_networks().items():
            stack.set_attributes(0, stored.get(name, {}))

    def update_cost(self) -> int:
        """Roughly the multiplications in one forward pass of an update, to choose a thread count by."""
        return 0

    def episodes(self) -> Array | int:
        """How many each seed has finished."""
        return self.collector.episodes if self.collector else 0

    def work_done(self) -> Array | int:
        """`steps`, but still environment steps where the run counts episodes."""
        return self.steps

    def retire(self, seed_index: int) -> None:
        """This seed has stopped."""
        if self.collector:
            self.collector.retire(seed_index)

    def evaluate(
        self, evaluator: Evaluator, seeds: Sequence[int], active: Array, check: Callable[[], None]
    ) -> dict[str, Array]:
        """The active seeds' scores. `check` is called often, and raises if the run must stop."""

        def act(*inputs: Any, **options: Any) -> tuple[Array, Array]:
            check()
            return self.act(*inputs, **options)

        metrics = evaluator(act, seeds, self.steps, active).metrics()
        return metrics | self.value_metrics(evaluator, seeds, self.steps, active, check)

    def value_metrics(
        self, evaluator: Evaluator, seeds: Sequence[int], occasion: int, active: Array | None, check: Callable[[], None]
    ) -> dict[str, Array]:
        """The `value/` tags, where what it predicts is not the discounted reward of the evaluated policy."""
        return {}

    def stage(self) -> str | None:
        """Where it stands, if it has stages."""
        return None

    def files(self, seed_index: int) -> dict[str, bytes]:
        """By name, what else goes in a seed's folder when the run stops."""
        return {}

    def assess(self) -> dict[str, Array]:
        """Metrics to log beside each evaluation. Taking them changes nothing."""
        return {}

    def value_table(self) -> ValueTable | None:
        return None


class PlaysMatches(Algorithm):
    """One that is measured against an opponent of the user's choice, and not by `act`."""


class ActsForAgents(Algorithm):
    """One for agents that act at once. An observation is the team's row, and an action is the joint one."""

    can_sample = True

    @classmethod
    def check_task(cls, name: str, task: Task) -> None:
        if not task.agent_names:
            raise UsageError(
                f"algo={name} trains several agents that act at once, and {task.name} has no such agents. "
                f"Use {task.suggested_algorithms}, or an environment such as env=simple_spread."
            )

    @abstractmethod
    def act(
        self, observation: Array, action_mask: Array | None, streams: Streams | None = None, state: Array | None = None
    ) -> tuple[Array, Array]:
        """With `streams`, the actions are drawn."""

    @abstractmethod
    def state_columns(self, number: int) -> slice:
        """One agent's part of the state."""

    @abstractmethod
    def agent(self, number: int, seed_index: int) -> tuple[View, nn.Module]:
        """What one agent's actor sees, and that actor alone."""


def split_by_seed(seeds: int, *rows: Array | None) -> list[Any]:
    """From [seeds × n, ...] to [seeds, n, ...]. None passes through."""
    return [x if x is None else x.reshape(seeds, -1, *x.shape[1:]) for x in rows]
