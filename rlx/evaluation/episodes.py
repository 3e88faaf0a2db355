"""Plays evaluation episodes, on environments and random streams that training never sees."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.global_random import GENERATORS, RandomState
from rlx.core.streams import SEED_LIMIT, Streams
from rlx.core.types import Array
from rlx.envs.infos import InfoMeans
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Simulator, Task
from rlx.evaluation.overestimation import ValueTrace, overtime, value_gap
from rlx.rules.exploration import epsilon_greedy

log = logging.getLogger(__name__)

# Observations and legal actions in; the action chosen and the value predicted out. One row for each copy.
Policy = Callable[[Array, Array | None], tuple[Array, Array]]

DEFAULT_CAP = 10_000
NO_GAP = (
    "No realised value or overestimation is logged where every evaluation episode is cut short and γ is 1: "
    "the rewards seen then say nothing about the values' bias."
)
_MOST_AT_ONCE = 25


@dataclass(frozen=True)
class Evaluation:
    """Each array is shaped [seeds, episodes]. With several agents, `returns` has a last axis for them."""

    task: Task
    returns: Array
    lengths: Array
    capped: Array
    infos: dict[str, Array]  # By tag: each seed's mean.
    has_values: bool
    predicted: Array  # This and the next two are sums over the episode's states, from `ValueTrace`.
    bootstrapped: Array
    bootstrap_weight: Array

    def metrics(self) -> dict[str, Array]:
        states = self.lengths.sum(axis=1).clip(min=1)
        predicted, *others = (sums.sum(axis=1) for sums in (self.predicted, self.bootstrapped, self.bootstrap_weight))
        gap, predicted = value_gap(states, predicted, *others), predicted / states
        values = {"value/predicted": predicted, "value/realised": predicted - gap, "value/overestimation": gap}
        scores = self.task.return_metrics("eval/return", self.returns.mean(axis=1))
        scores["eval/episode_length"] = self.lengths.mean(axis=1)
        return scores | (values if self.has_values else {}) | self.infos


@dataclass(frozen=True)
class Evaluator:
    """Every episode has a copy of its own and is played to its end, so short ones are not favoured."""

    task: Task
    rewards: RewardRule
    gamma: float
    episodes: int
    epsilon: float = 0.0
    max_steps: int | None = None
    threads: int = 1
    measures_values: bool = True
    sample: bool = False
    can_sample: bool = True
    state_size: int = 0

    def __post_init__(self) -> None:
        if self.epsilon and (self.task.has_action_rows or self.task.agent_names):
            raise UsageError(
                f"An evaluation's epsilon needs one agent with Discrete actions, unlike {self.task.name}. Set it to 0."
            )
        if self.sample and not self.can_sample:
            raise UsageError(
                "sample=true draws actions from a policy's distribution, and this algorithm has none. "
                "For some random actions, set the evaluation's epsilon."
            )

    @property
    def cap(self) -> int | None:
        """The step at which evaluation gives up on an episode. A task's own time limit is not a cap."""
        return self.max_steps or (None if self.task.time_limit else DEFAULT_CAP)

    @property
    def limit(self) -> int:
        return min(steps for steps in (self.task.time_limit, self.cap) if steps)

    def for_episodes(self, act: Callable[..., tuple[Array, Array]], streams: Streams | None, copies: int) -> Policy:
        """An algorithm's `act`, for so many episodes that all start now. Any draws come from `streams`."""
        if streams and (self.sample or self.task.needs_mixed_policy):
            act = partial(act, streams=streams)
        return partial(act, state=np.zeros((copies, self.state_size), np.float32)) if self.state_size else act

    def __call__(self, policy: Policy, seeds: Sequence[int], occasion: int, active: Array | None = None) -> Evaluation:
        """The episodes depend on the seed and on `occasion` alone. Seeds that are not `active` play none."""
        active = np.ones(len(seeds), bool) if active is None else active
        rounds, infos = [], InfoMeans(len(seeds))
        for start in range(0, self.episodes, _MOST_AT_ONCE):
            width = min(_MOST_AT_ONCE, self.episodes - start)
            streams = Streams(seeds, "evaluation", occasion, start)
            with (
                RandomState(list(GENERATORS), occasion),  # Whatever draws from those must not disturb training.
                closing(self.task.simulator(len(seeds) * width, threads=self.threads, evaluation=True)) as copies,
            ):
                copies.reset(dict(enumerate(streams.integers(width, below=SEED_LIMIT).ravel().tolist())))
                results = self._play(policy, copies, streams, active.repeat(width), infos)
            rounds.append([result.reshape(len(seeds), width, *result.shape[1:]) for result in results])
        returns, lengths, capped, *values = (np.hstack(parts) for parts in zip(*rounds, strict=True))
        if capped.any():
            log.warning(
                f"{capped.sum()} evaluation episode(s) were stopped at the cap of {self.cap:,} steps (eval.max_steps)."
            )
        return Evaluation(self.task, returns, lengths, capped, infos.take("eval"), self.measures_values, *values)

    def _play(
        self, policy: Policy, simulator: Simulator, streams: Streams, playing: Array, infos: InfoMeans
    ) -> tuple[Array, ...]:
        limit, policy = self.limit, self.for_episodes(policy, streams, len(playing))
        returns, lengths = self.task.zero_returns(len(playing)), np.zeros(len(playing), np.int64)
        capped = np.zeros(len(playing), bool)
        trace, width = ValueTrace(len(playing)), len(playing) // len(streams.generators)
        action, value = policy(simulator.observation, simulator.action_mask)

        for time in range(limit + overtime(limit, self.gamma) * self.measures_values):
            if not playing.any():
                break
            if self.epsilon:
                uniform = streams.uniform(width).ravel()
                action = epsilon_greedy(action, self.epsilon, uniform, self.task.actions, simulator.action_mask)
            observation = simulator.observation
            try:
                outcome = simulator.step(action, playing)
            except Exception:
                if time < limit:
                    raise
                break  # The environment was not made to run past its limit.
            reward = self.rewards(outcome, observation, simulator.observation, self.gamma)
            action, next_value = policy(simulator.observation, simulator.action_mask)
            ended = outcome.terminated | outcome.truncated

            if time < limit:
                returns[playing] += outcome.reward[playing]
                lengths += playing
                if len(finished := (playing if time + 1 == limit else playing & ended).nonzero()[0]):
                    infos.add(simulator.infos(finished.tolist()), width)
            else:
                playing = playing & np.isfinite(reward + next_value)
            if self.measures_values:
                trace.add(playing, time < limit, value, reward, self.gamma * ~outcome.terminal, next_value)
            playing = playing & ~ended
            value = next_value
            if time + 1 == self.cap:
                capped = playing & (time < limit)
        return returns, lengths, capped, *trace.totals()
