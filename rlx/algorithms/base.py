"""What an algorithm is given, and what the training loop needs from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import nn

from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.envs.collector import Collector
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Task
from rlx.learning.stack import Stack
from rlx.networks.torso import MakeTorso
from rlx.replay.buffer import Demand, Replay


@dataclass(frozen=True)
class Setup:
    """The choices that the config makes outside `algo`."""

    task: Task
    seeds: Sequence[int]
    make_torso: MakeTorso
    make_replay: Callable[[Demand], Replay]
    rewards: RewardRule
    device: torch.device
    threads: int  # The most that the environments may use.


class Algorithm(Stateful, ABC):
    """Trains all seeds together. Arrays of metrics have one entry for each seed, in the order of the run."""

    steps: int  # Used so far by each seed.
    gamma: float
    collector: Collector
    network: Stack  # All that `act` depends on, and so what a policy file holds.

    @abstractmethod
    def iterate(self) -> None:
        """Do one round of collecting and learning, and advance `steps`."""

    @abstractmethod
    def act(self, observation: Array, legal: Array | None) -> tuple[Array, Array]:
        """Evaluation's action and predicted value for each row. Each seed has an equal run of rows."""

    @abstractmethod
    def actor(self, position: int) -> nn.Module:
        """One seed's policy alone: observations and legal actions in; the action and every action's score out."""

    @abstractmethod
    def report(self) -> dict[str, Array]:
        """Metrics by tag, over the time since the last report. NaN means that there is none."""

    @abstractmethod
    def faults(self) -> dict[int, str]:
        """Why seeds cannot go on, by their position in the run."""

    @abstractmethod
    def nbytes(self, steps: int | None = None) -> int:
        """Roughly the size of the state, in memory or in a checkpoint: at its largest, or after `steps`."""

    @abstractmethod
    def update_cost(self) -> int:
        """Roughly the multiplications in one forward pass of an update, to choose a thread count by."""
