"""What an algorithm is given, and what the training loop needs from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlx.backend.stacked_module import StackedModule
from rlx.core.component import Component
from rlx.core.errors import UsageError
from rlx.core.state import Stateful
from rlx.core.types import Array, Metrics, Unit
from rlx.envs.collector import Collector
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Task
from rlx.evaluation.episodes import Evaluator
from rlx.networks.memory import refuse_large_batch
from rlx.networks.table import Table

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
    compiles: bool
    episodes: int | None  # The budget, if there is one in episodes.
    only_episodes: bool  # There is none in steps, so an algorithm that can may count episodes instead.
    trains: bool  # False where it is built only to hold a saved policy.

    def stack(self, make_module: Callable[[], nn.Module]) -> StackedModule:
        """A new module for each seed."""
        return StackedModule.initialise(make_module, self.seeds, self.device, compiles=self.compiles)

    def refuse_large_batch(self, stack: StackedModule, rows: int, settings: str = "algo.batch_size") -> None:
        """`rows` are each seed's. A small batch is not worth the trial pass."""
        if self.trains and rows * len(self.seeds) > _SMALL_BATCH:
            form = self.task.observations
            example = torch.as_tensor(np.zeros((2, *form.shape), form.dtype), device=self.device)
            refuse_large_batch(stack.modules[0], example, rows * len(self.seeds), settings)

    def make_torso(self, shape: tuple[int, ...]) -> nn.Module:
        if self.network.target is Table:
            raise UsageError(f"algo={self.name} trains a network, and network=table is for tabular methods.")
        return self.network(input_shape=shape, task=self.task)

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


class Algorithm(Stateful, ABC):
    """Trains all seeds together, inside `with algorithm:`. Arrays of metrics have one entry for each seed."""

    gamma: float
    steps = 0  # Used so far by each seed, in `unit`.
    unit: Unit = "steps"
    stride = 1  # `steps` grows by multiples of this.
    collector: Collector | None = None
    predicts_values = True
    trains_teams = False  # It takes tasks with several agents, and no others.
    plays_matches = False  # It is measured against an opponent of the user's choice, and not by `act`.
    has_converged = False
    torch_users = 1  # Threads that run torch at the same time, and so share the cores.

    def __enter__(self) -> None:
        if self.collector:
            self.collector.open()

    def __exit__(self, *exception: object) -> None:
        if self.collector:
            self.collector.close()

    @abstractmethod
    def iterate(self, until: int) -> None:
        """Work for a moment, and advance `steps`. The loop has something to do at step `until`."""

    @abstractmethod
    def act(self, observation: Array, action_mask: Array | None) -> tuple[Array, Array]:
        """Evaluation's action and predicted value for each row. Each seed has an equal run of rows."""

    @abstractmethod
    def policies(self) -> dict[str, Tensor]:
        """All that `act` depends on, and so what a policy file holds: live tensors with a leading axis of seeds."""

    @abstractmethod
    def actor(self, seed_index: int) -> nn.Module:
        """One seed's policy alone: observations and legal actions in; the action and every action's score out."""

    @abstractmethod
    def report(self) -> Metrics:
        """Over the time since the last report."""

    @abstractmethod
    def faults(self) -> dict[int, str]:
        """Why seeds cannot go on, by their position in the run."""

    @abstractmethod
    def nbytes(self, steps: int | None = None) -> int:
        """Roughly the size of the state, in memory or in a checkpoint: at its largest, or after `steps`."""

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

        return evaluator(act, seeds, self.steps, active).metrics()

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


def split_by_seed(seeds: int, *rows: Array | None) -> list[Any]:
    """From [seeds × n, ...] to [seeds, n, ...]. None passes through."""
    return [x if x is None else x.reshape(seeds, -1, *x.shape[1:]) for x in rows]


def diverged(losses: Array) -> dict[int, str]:
    """The faults of the seeds, which lie on the first axis, whose losses are not all finite."""
    finite = np.isfinite(losses)
    if finite.all():
        return {}
    seed_indices = np.flatnonzero(~finite.reshape(len(finite), -1).all(axis=1)).tolist()
    return dict.fromkeys(seed_indices, "the loss is not finite; try a lower algo.lr or reward.scale")
