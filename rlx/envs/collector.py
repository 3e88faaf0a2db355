"""The training environments of all seeds: steps them, restarts finished episodes and keeps the score."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.envs.infos import InfoMeans
from rlx.envs.journal import Journal
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Task

log = logging.getLogger(__name__)

_LONGEST_ROLLOUT_SECONDS = 0.05


class Step(NamedTuple):
    """One transition from each copy. A seed's copies lie next to each other."""

    observation: Array
    first: Array  # The observation opens an episode.
    action: Array
    reward: Array  # As learned: clipped, scaled and shaped.
    next_observation: Array  # The episode's last one where it ended, never the next episode's first.
    next_action_mask: Array | None
    terminal: Array  # Nothing follows, so the next observation has no value.
    ended: Array  # By a termination or a time limit.


class Collector(Stateful):
    """The environments exist only between `open` and `close`, so that checking a config need not start them."""

    saved = ("observation", "active", "episodes", "_returns", "_lengths", "_finished", "_infos", "_journal")
    observation: Array  # What each copy acts on next.
    is_in_step = False  # It stays on after a step that raised.

    def __init__(
        self,
        task: Task,
        seeds: Sequence[int],
        rewards: RewardRule,
        gamma: float,
        threads: int,
        longest: int | None = None,
    ) -> None:
        """`longest` is the time limit for a task that has none."""
        self._task = task
        self._time_limit = task.time_limit or longest
        self._seeds = seeds
        self._threads = threads
        self._rewards = rewards
        self._gamma = gamma
        copies = len(seeds) * task.num_envs
        self._returns = task.zero_returns(copies)
        self._lengths = np.zeros(copies, np.int64)
        # The count, each agent's return and the length, summed since the last report.
        self._finished = np.zeros((2 + self._returns[0].size, len(seeds)))
        self._infos = InfoMeans(len(seeds))
        self.active = np.ones(copies, bool)
        self.episodes = np.zeros(len(seeds), np.int64)
        self.faults: dict[int, str] = {}  # By the seed's index in the run.

    def open(self) -> None:
        self._simulator = self._task.simulator(len(self.active), threads=self._threads)
        self._journal = Journal(self._simulator, self._seeds, self._task.num_envs)
        self._restart(np.arange(len(self.active)), afresh=True)

    def close(self) -> None:
        with closing(self._task):
            self._simulator.close()

    @property
    def action_mask(self) -> Array | None:
        return self._simulator.action_mask

    @property
    def first(self) -> Array:
        """Which copies are about to act for the first time in an episode."""
        return self._lengths == 0

    def step(self, actions: Array) -> Step:
        self.is_in_step = True
        simulator, observation = self._simulator, self.observation
        outcome = simulator.step(actions, self.active)
        self._journal.note(actions, outcome)
        self.observation = simulator.observation
        reward = self._rewards(outcome, observation, self.observation, self._gamma)
        self._check_finite("observation", self.observation)
        self._check_finite("reward", outcome.reward + reward)
        first = self.first

        self._returns += outcome.reward
        self._lengths += 1
        ended = outcome.terminated | outcome.truncated
        if self._time_limit is not None:
            ended |= self._lengths >= self._time_limit
        step = Step(observation, first, actions, reward, self.observation, self.action_mask, outcome.terminal, ended)
        if len(copies := (ended & self.active).nonzero()[0]):
            self._score(copies)
            self._restart(copies)
        self.is_in_step = False
        return step

    def rollout(self, policy: Callable[[Array, Array | None], Array], steps: int) -> Iterator[Step]:
        """Up to so many steps, on the policy's actions. It ends early at a fault, or so that a run stays responsive."""
        faults, deadline = len(self.faults), time.monotonic() + _LONGEST_ROLLOUT_SECONDS
        for _ in range(steps):
            yield self.step(policy(self.observation, self.action_mask))
            if len(self.faults) > faults or time.monotonic() > deadline:
                return

    def report(self) -> dict[str, Array]:
        """Each seed's means over the episodes that ended since the last report; NaN where none did."""
        means = self._finished[1:] / np.where(self._finished[0] > 0, self._finished[0], np.nan)
        self._finished[:] = 0
        returns = means[:-1].T.reshape(-1, *self._returns.shape[1:])
        scores = self._task.return_metrics("train/return", returns) | {"train/episode_length": means[-1]}
        return scores | self._infos.take("train")

    def retire(self, seed_index: int) -> None:
        """Stop stepping one seed's copies."""
        self.active.reshape(-1, self._task.num_envs)[seed_index] = False

    def set_state(self, stored: Any) -> None:
        super().set_state({"_infos": self._infos.get_state()} | stored)  # Older checkpoints have none.

    def restored(self) -> None:
        expected = self.observation.copy()
        differs = self._journal.replay(self.active)
        self.observation = self._simulator.observation
        differs |= (self.observation != expected).reshape(len(expected), -1).any(axis=1) & self.active
        if differs.any():
            log.warning(
                f"{self._task.name} did not repeat its episodes from their seeds and actions, so training goes "
                "on from fresh episodes. The result will differ from that of a run that never stopped."
            )
            self._restart(np.flatnonzero(differs), afresh=True)

    def _score(self, copies: Array) -> None:
        self._infos.add(self._simulator.infos(copies.tolist()), self._task.num_envs)
        for copy in copies.tolist():
            seed_index = copy // self._task.num_envs
            self._finished[:, seed_index] += 1, *self._returns[copy].flat, self._lengths[copy]
            self.episodes[seed_index] += 1

    def _restart(self, copies: Array, *, afresh: bool = False) -> None:
        self._returns[copies] = self._lengths[copies] = 0
        self._journal.reset(copies, afresh=afresh)
        self._journal.forget_unneeded(self.active)
        self.observation = self._simulator.observation
        self._check_finite("observation", self.observation)

    def _check_finite(self, name: str, values: Array) -> None:
        if values.dtype == np.uint8 or np.isfinite(values).all():
            return
        broken = ~np.isfinite(values).reshape(len(values), -1).all(axis=1)
        for copy in np.flatnonzero(broken & self.active).tolist():
            cause = f"the environment gave a non-finite {name}"
            self.faults.setdefault(copy // self._task.num_envs, cause)
