"""The two things that every kind of environment provides: a description, and copies to step."""

from abc import ABC, abstractmethod
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.envs.observations import ObservationFormat

_SETTLING_STEPS = 30


class Outcome(NamedTuple):
    """What one step gave each copy."""

    reward: Array  # The raw score.
    terminated: Array
    truncated: Array  # By the environment itself. The task's time limit is the caller's to count.
    terminal: Array  # No value flows back through this step: a termination or, by choice, a lost life.


class Simulator(ABC):
    """Copies of one environment. None resets by itself, so an episode's last observation is never lost."""

    observation: Array  # [copies, ...]. Each step and reset makes a new array, so callers may keep the old.
    legal: Array | None = None  # [copies, actions], for an environment with action masks.
    steps_between_seeds = 0  # Above 0 where a seeded reset is too dear for every episode.

    @abstractmethod
    def reset(self, seeds: dict[int, int | None]) -> None:
        """Start an episode in the copies named. A seed of None continues that copy's random stream."""

    @abstractmethod
    def step(self, actions: Array, active: Array) -> Outcome:
        """Act in the active copies, with actions counted from 0. What the others report has no meaning."""

    @abstractmethod
    def close(self) -> None: ...


class FilmedSimulator(Simulator):
    frames_per_second: float

    @abstractmethod
    def picture(self) -> Array:
        """The scene as a person would see it: bytes, shaped [height, width, 3]."""


class Task(ABC):
    """An environment as the config describes it."""

    name: str
    observations: ObservationFormat
    action_space: spaces.Space[Any]
    num_envs: int  # Copies that each seed trains on.
    time_limit: int | None
    has_action_masks = False
    rescale = False  # Networks see bounded observations mapped to [−1, 1].

    @abstractmethod
    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator: ...

    @abstractmethod
    def filmed_simulator(self) -> FilmedSimulator:
        """One evaluation copy that can be watched."""

    @cached_property
    def background(self) -> float:
        """For images: the median pixel, a few steps into an episode."""
        with closing(self.simulator(1, threads=1)) as simulator:
            simulator.reset({0: 0})
            for _ in range(min(_SETTLING_STEPS, self.time_limit or _SETTLING_STEPS)):
                action = np.zeros(1, np.int64) if simulator.legal is None else simulator.legal.argmax(axis=1)
                outcome = simulator.step(action, np.ones(1, bool))
                if outcome.terminated[0] or outcome.truncated[0]:
                    break
            return float(np.median(simulator.observation))

    @property
    def first_action(self) -> int:
        """What the environment calls the action that rlx numbers 0."""
        return int(getattr(self.action_space, "start", 0))

    @property
    def actions(self) -> int:
        if not isinstance(self.action_space, spaces.Discrete):
            raise UsageError(
                f"This algorithm chooses among discrete actions, but {self.name} takes {self.action_space}. "
                "Choose an environment with a Discrete action space, or register one that wraps this in "
                "gymnasium.wrappers.DiscretizeAction."
            )
        return int(self.action_space.n)
