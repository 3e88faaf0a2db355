"""The two things that every kind of environment provides: a description, and copies to step."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.envs.actions import ActionFormat, in_box
from rlx.envs.infos import Numbers
from rlx.envs.mdp.model import Model
from rlx.envs.observations import ObservationFormat

if TYPE_CHECKING:
    from rlx.envs.workers import Workers

_SETTLING_STEPS = 30
_SCENERY_STEPS = 200
_MOST_COMBINATIONS = 1_024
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
    action_mask: Array | None = None  # [copies, the task's mask_size], for an environment with action masks.
    steps_between_seeds = 0  # Above 0 where a seeded reset is too dear for every episode.

    @abstractmethod
    def reset(self, seeds: dict[int, int | None]) -> None:
        """Start an episode in the copies named. A seed of None continues that copy's random stream."""

    @abstractmethod
    def step(self, actions: Array, active: Array) -> Outcome:
        """Act in the active copies, with actions counted from 0. What the others report has no meaning."""

    @abstractmethod
    def close(self) -> None: ...

    def infos(self, copies: Sequence[int]) -> dict[int, Numbers]:
        """The numbers in these copies' latest `info`, in their order. Those with none may be left out."""
        return {}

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
    is_factored = False  # An action is a row, with a number for each of its parts. See `factor_actions`.
    rescale = False  # Networks see bounded observations mapped to [−1, 1].
    workers: Workers | None = None
    cores = 1  # What `env.workers=auto` may use,
    planned_steps = math.inf  # and the steps of all seeds that must repay their start.

    @abstractmethod
    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator: ...

    @abstractmethod
    def rendered_simulator(self) -> RenderedSimulator:
        """One evaluation copy that can be watched."""

    def close(self) -> None:
        """End any worker processes. The task can still be used."""
        if self.workers:
            self.workers.close()

    @property
    def pinned(self) -> dict[str, Any]:
        """Settings that the stored config should hold in this form, so that comparisons can trust them."""
        return {}

    def mask_in(self, observation: Any) -> Any:
        """The action mask, where the environment gives it as a part of this observation."""
        return None

    @property
    def mask_parts(self) -> list[int]:
        """Which of the observation's parts, end to end, are that mask."""
        keys = [part.path[0] if part.path else None for part in self.observations.parts]
        mask_key = self.mask_in({key: key for key in keys})
        return [number for number, key in enumerate(keys) if mask_key is not None and key == mask_key]

    @cached_property
    def model(self) -> Model | None:
        """The exact dynamics, where they are known. State i is then the observation `first_state + i`."""
        return None

    @property
    def is_its_model(self) -> bool:
        """Sampling `model` is the same as stepping the environment."""
        return False

    @cached_property
    def sample_observations(self) -> Array:
        """From a little random play, which is the same for every run."""
        return np.array(self._observations_of_play(_SCENERY_STEPS, at_random=True))

    @cached_property
    def scenery(self) -> Array:
        """For images: what stands still, as each pixel's median."""
        return np.median(self.sample_observations, axis=0)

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
        if not self.has_action_rows:
            return random.choice(self.actions if action_mask is None else np.flatnonzero(action_mask), size=1)
        form = self.action_format
        row = random.normal(size=(1, form.size)).clip(form.low, form.high).astype(np.float32)
        flags = np.ones(self.mask_size, bool) if action_mask is None else action_mask.ravel()
        for choice, (start, count) in enumerate(zip(form.offsets, form.counts, strict=True)):
            row[0, choice] = random.choice(np.flatnonzero(flags[start : start + count]))
        return row

    def idle_action(self, action_mask: Array | None) -> Array:
        if self.has_action_rows:
            return self.random_action(np.random.default_rng(0), action_mask)
        return np.zeros(1, np.int64) if action_mask is None else action_mask.argmax(axis=1)

    @cached_property
    def action_format(self) -> ActionFormat:
        return ActionFormat(self.action_space)

    def factor_actions(self) -> None:
        """An algorithm that decides each part of an action by itself calls this first."""
        self.is_factored = self._has_several_parts and not self.is_continuous

    @cached_property
    def _has_several_parts(self) -> bool:
        return not (self.agent_names or isinstance(self.action_space, spaces.Discrete | spaces.Box))

    @cached_property
    def is_continuous(self) -> bool:
        """An action is then a flat row of floats, in the environment's own units."""
        return not (self.agent_names or self.action_format.choices)

    @property
    def has_action_rows(self) -> bool:
        """Otherwise an action is one whole number."""
        return self.is_continuous or self.is_factored

    @property
    def mask_size(self) -> int:
        return sum(self.action_format.counts) if self.has_action_rows else self.actions

    @property
    def numbers_combinations(self) -> bool:
        """An action is the number of one combination of several choices."""
        return self._has_several_parts and not self.has_action_rows

    def own_masks(self, masks: Array) -> Array:
        """From masks with a flag for each value of each choice, those that go with the algorithm's actions."""
        return self.action_format.mask_of_combinations(masks) if self.numbers_combinations else masks

    def env_masks(self, masks: Array) -> Array:
        """The inverse of `own_masks`."""
        return self.action_format.mask_of_choices(masks) if self.numbers_combinations else masks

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
            return list(in_box(self.action_space, actions.reshape(-1, *self.action_space.shape)))
        if not self._has_several_parts:
            return (actions + self.first_action).tolist()
        return self.action_format.unpack(self.action_rows(actions))

    def action_rows(self, actions: Array) -> Array:
        """In `action_format`."""
        if actions.ndim > 1:
            return actions
        return self.action_format.combinations[actions] if self._has_several_parts else actions[:, None]

    def own_actions(self, rows: Array) -> Array:
        """The inverse of `action_rows`."""
        return rows if self.has_action_rows else self.action_format.numbered(rows)

    @property
    def first_action(self) -> int:
        """What the environment calls the action that rlx numbers 0."""
        return int(self.action_space.start) if isinstance(self.action_space, spaces.Discrete) else 0

    @cached_property
    def actions(self) -> int:
        """How many there are, for an algorithm that picks one."""
        form = self.action_format
        if form.choices < form.size:
            others = "algo=sac, td3, ppo or a2c" if self.is_continuous else "algo=ppo or algo=a2c"
            raise UsageError(
                f"This algorithm chooses among discrete actions, but {self.name} takes {self.action_space}. "
                f"Use {others}; or, for a Box, wrap it in gymnasium.wrappers.DiscretizeAction with env.wrappers."
            )
        if form.choices > 1 and form.combination_count > _MOST_COMBINATIONS:
            raise UsageError(
                f"This algorithm has a value for each action, and the parts of {self.name}'s {self.action_space} "
                f"make more than {_MOST_COMBINATIONS:,} combinations. Use algo=ppo or algo=a2c, which choose each part."
            )
        return form.combination_count
