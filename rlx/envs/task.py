"""The two things that every kind of environment provides: a description, and copies to step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.envs.mdp.model import Model
from rlx.envs.observations import ObservationFormat

_SETTLING_STEPS = 30
_SCENERY_STEPS = 200
LONGEST_EPISODE = 10_000  # Where a task has no time limit, methods that need episodes to end cut them here.


class Outcome(NamedTuple):
    """What one step gave each copy."""

    reward: Array  # The raw score.
    terminated: Array
    truncated: Array  # By the environment itself. The task's time limit is the caller's to count.
    terminal: Array  # No value flows back through this step: a termination or, by choice, a lost life.


class Simulator(ABC):
    """Copies of one environment. None resets by itself, so an episode's last observation is never lost."""

    observation: Array  # [copies, ...]. Each step and reset makes a new array, so callers may keep the old.
    action_mask: Array | None = None  # [copies, actions], for an environment with action masks.
    steps_between_seeds = 0  # Above 0 where a seeded reset is too dear for every episode.

    @abstractmethod
    def reset(self, seeds: dict[int, int | None]) -> None:
        """Start an episode in the copies named. A seed of None continues that copy's random stream."""

    @abstractmethod
    def step(self, actions: Array, active: Array) -> Outcome:
        """Act in the active copies, with actions counted from 0. What the others report has no meaning."""

    @abstractmethod
    def close(self) -> None: ...

    def as_taken(self, actions: Array) -> Array:
        """What `step` would really do, where it may overrule a policy."""
        return actions


class RenderedSimulator(Simulator):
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
    agent_names: Sequence[str] = ()  # Where there are several agents, rewards have a last axis for them.
    needs_mixed_policy = False  # Evaluation draws actions, instead of taking the likeliest.
    steps_in_processes = False
    suggested_algorithms = "algo=actor_critic, a2c or ppo"  # For one that has been refused.
    is_tabulated = False  # Observations number the rows of a table.
    rescale = False  # Networks see bounded observations mapped to [−1, 1].

    @abstractmethod
    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator: ...

    @abstractmethod
    def rendered_simulator(self) -> RenderedSimulator:
        """One evaluation copy that can be watched."""

    @property
    def pinned(self) -> dict[str, Any]:
        """Settings that the stored config should hold in this form, so that comparisons can trust them."""
        return {}

    def mask_in(self, observation: Any) -> Any:
        """The action mask, where the environment gives it as a part of this observation."""
        return None

    @cached_property
    def model(self) -> Model | None:
        """The exact dynamics, where they are known. State i is then the observation `first_state + i`."""
        return None

    @property
    def is_its_model(self) -> bool:
        """Sampling `model` is the same as stepping the environment."""
        return False

    @cached_property
    def scenery(self) -> Array:
        """For images: what stands still, as each pixel's median over a little random play."""
        return np.median(self._observations_of_play(_SCENERY_STEPS, at_random=True), axis=0)

    @cached_property
    def background(self) -> float:
        """For images: the median pixel, a few steps into an episode."""
        return float(np.median(self._observations_of_play(_SETTLING_STEPS, at_random=False)[-1]))

    def _observations_of_play(self, steps: int, *, at_random: bool) -> list[Array]:
        random, seen = np.random.default_rng(0), []
        with closing(self.simulator(1, threads=1)) as simulator:
            simulator.reset({0: 0})
            for _ in range(min(steps, self.time_limit or steps)):
                action = (
                    self.random_action(random, simulator.action_mask)
                    if at_random
                    else self.idle_action(simulator.action_mask)
                )
                outcome = simulator.step(action, np.ones(1, bool))
                seen.append(simulator.observation[0])
                if outcome.terminated[0] or outcome.truncated[0]:
                    break
        return seen

    def random_action(self, random: np.random.Generator, action_mask: Array | None) -> Array:
        """For one copy."""
        if isinstance(self.action_space, spaces.Box):
            low, high = self.action_space.low.ravel(), self.action_space.high.ravel()
            return random.normal(size=(1, len(low))).clip(low, high).astype(np.float32)
        return random.choice(self.actions if action_mask is None else np.flatnonzero(action_mask), size=1)

    def idle_action(self, action_mask: Array | None) -> Array:
        if self.is_continuous:
            return self.random_action(np.random.default_rng(0), None)
        return np.zeros(1, np.int64) if action_mask is None else action_mask.argmax(axis=1)

    @property
    def is_continuous(self) -> bool:
        """An action is then a flat row of floats, in the environment's own units."""
        return isinstance(self.action_space, spaces.Box)

    def zero_returns(self, *shape: int) -> Array:
        return np.zeros((*shape, len(self.agent_names)) if self.agent_names else shape)

    def return_metrics(self, tag: str, returns: Array) -> dict[str, Array]:
        """With several agents, each one's and their mean."""
        if not self.agent_names:
            return {tag: returns}
        each = zip(self.agent_names, returns.T, strict=True)
        return {tag: returns.mean(axis=-1)} | {f"{tag}/{name}": own for name, own in each}

    @property
    def first_state(self) -> int:
        return int(getattr(self.observations.space, "start", 0))

    def env_actions(self, actions: Array) -> list[Any]:
        """Each row as the environment takes it."""
        if isinstance(self.action_space, spaces.Box):
            return list(actions.astype(self.action_space.dtype).reshape(-1, *self.action_space.shape))
        return (actions + self.first_action).tolist()

    @property
    def first_action(self) -> int:
        """What the environment calls the action that rlx numbers 0."""
        return int(getattr(self.action_space, "start", 0))

    @property
    def actions(self) -> int:
        if not isinstance(self.action_space, spaces.Discrete):
            raise UsageError(
                f"This algorithm chooses among discrete actions, but {self.name} takes {self.action_space}. "
                "For a Box, use algo=ppo or algo=a2c; or register an environment that wraps this one in "
                "gymnasium.wrappers.DiscretizeAction."
            )
        return int(self.action_space.n)
