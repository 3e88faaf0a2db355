"""Turns on-policy play into what the actor and the critic learn from. This is where the methods differ."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.replay.rollout import Columns, by_seed
from rlx.rules.cross_entropy import is_elite
from rlx.rules.returns import lambda_returns, n_step_returns

_KEPT = ("observation", "action_mask", "action", "log_prob", "present", "state", "first")
_MOST_MEASURED_EPISODES = 8


@dataclass
class AdvantageEstimator(Stateful):
    saved = ("_sums",)

    seeds: int
    actor: str
    critic: str
    target: str
    gamma: float
    n_step: int
    gae_lambda: float
    percentile: float
    normalise_advantages: bool
    _sums: dict[str, Array] = field(default_factory=dict)  # By tag: each seed's total and count.

    def check(self, name: str, *, clip: float | None, batch_size: int | None, measure_variance: bool) -> None:
        has_q, is_episodic = self.critic in ("per_action", "action_input"), self.target == "monte_carlo"
        actor, critic, target = (f"algo.{key}={getattr(self, key)}" for key in ("actor", "critic", "target"))
        needed = {"none": has_q, "q": has_q, "advantage": self.critic == "state"}
        clashes = {
            (actor, critic): not needed.get(self.actor, self.critic == "none"),
            (target, critic): not is_episodic and (self.critic == "none" or has_q == (self.target == "gae")),
            (f"algo.n_step={self.n_step}", target): self.n_step > 1 and self.target in ("gae", "monte_carlo"),
            (f"algo.clip={clip}", actor): clip is not None and self.actor in ("none", "elite"),
            (f"algo.batch_size={batch_size}", f"{target}, which learns from whole episodes"): batch_size
            and is_episodic,
            ("algo.measure_variance=true", f"{actor} and {target}"): measure_variance
            and not (is_episodic and self.actor in ("return", "advantage")),
        }
        for one, other in filter(clashes.get, clashes):
            raise UsageError(f"In algo={name}, {one} has no meaning with {other}.")

    def of_rollout(self, table: Columns, next_value: Array, scale: Array) -> Columns:
        """From [time, seeds, copies] to [seeds, rows]. Rows that are not `present` enter no statistic."""
        reward, ended, discount = table["reward"], table["ended"], self.gamma * ~table["terminal"]
        if self.target == "gae":
            target = lambda_returns(reward, discount, next_value, ended, self.gae_lambda)
        else:
            target = n_step_returns(reward, discount, next_value, ended, self.n_step)
        value, target = by_seed(table["value"]), by_seed(target)
        rows = {name: by_seed(table[name]) for name in _KEPT if name in table}
        present = rows.get("present")
        self._watch_critic(slice(None), value, target, value - by_seed(reward + discount * next_value), present)
        return rows | self._advantages(value, target, scale, present)

    def of_episodes(self, finished: list[Columns], scale: Array) -> list[Columns]:
        return [self._of_one_seed(seed_index, rows, scale[seed_index]) for seed_index, rows in enumerate(finished)]

    def _of_one_seed(self, seed_index: int, rows: Columns, scale: Array) -> Columns:
        reward, value, ended = rows["reward"], rows["value"], rows["ended"]
        if not len(reward):
            return {"share": np.zeros(0)}
        batch = {name: rows[name] for name in _KEPT if name in rows} | {"episode": ended.cumsum() - ended}
        if self.actor == "elite":
            is_kept = is_elite(np.bincount(batch["episode"], reward), self.percentile)[batch["episode"]]
            batch = {name: column[is_kept] for name, column in batch.items()}
            batch["advantage"] = np.ones(is_kept.sum(), np.float32)
        else:
            discount = self.gamma * ~(rows["terminal"] | ended)
            observed = lambda_returns(reward, discount, np.zeros(len(reward)), ended, 1)
            if self.critic != "none":
                self._watch_critic(seed_index, value, observed, value - reward - discount * np.roll(value, -1))
            batch |= self._advantages(value, observed, scale) | {"observed": observed, "value": value}
        return batch | {"share": np.full(len(batch["action"]), 1 / len(batch["action"]))}

    def _advantages(self, value: Array, target: Array, scale: Array, present: Array | None = None) -> Columns:
        """The critic's `target`, and the `advantage` that multiplies ∇ log π. Rows lie on the last axis."""
        advantage = {"q": value, "advantage": target - value}.get(self.actor, target) / scale
        if self.normalise_advantages and advantage.shape[-1] > 1:
            # Taking off the mean is a baseline, so only a method that has one does it.
            if self.actor == "advantage":
                advantage = advantage - _mean(advantage, present)
            advantage = advantage / (np.sqrt(_mean(np.square(advantage), present)) + 1e-8)
        return {"advantage": advantage.astype(np.float32), "target": (target / scale).astype(np.float32)}

    def measure_variance(self, batches: list[Columns], gradient_of: Callable[[list[Columns]], Array]) -> None:
        """The total variance, over episodes, of one episode's policy gradient: as used, and with no baseline."""
        counts = np.array([batch["episode"][-1] + 1 if "episode" in batch else 0 for batch in batches])
        counts = counts.clip(max=_MOST_MEASURED_EPISODES)
        estimators = {"gradient/variance": float(self.actor == "advantage")}
        estimators |= {"gradient/variance_without_baseline": 0.0} if self.actor == "advantage" else {}
        for tag, baseline in estimators.items():
            total, squares = np.zeros((self.seeds, 1)), np.zeros(self.seeds)
            for episode in range(counts.max()):
                gradient = gradient_of([_one_episode(batch, episode, baseline) for batch in batches])
                total, squares = total + gradient, squares + np.square(gradient).sum(axis=1)
            spread = squares - np.square(total).sum(axis=1) / counts.clip(min=1)
            self._add(tag, counts > 1, (spread / (counts - 1).clip(min=1))[counts > 1])

    def _watch_critic(
        self, seeds: int | slice, value: Array, target: Array, error: Array, present: Array | None = None
    ) -> None:
        columns = np.array([np.abs(error), value - target, target], float)
        means = _mean(columns, present)
        (mean_error, bias, _), (_, unexplained, spread) = (
            means[..., 0],
            _mean(np.square(columns - means), present)[..., 0],
        )
        self._add("train/td_error", seeds, mean_error)
        self._add("train/critic_bias", seeds, bias)
        self._add("train/explained_variance", seeds, 1 - unexplained / np.where(spread > 0, spread, np.nan))

    def _add(self, tag: str, seeds: int | slice | Array, values: Array) -> None:
        total, count = self._sums.setdefault(tag, np.zeros((2, self.seeds)))
        is_known = values == values
        total[seeds] += np.where(is_known, values, 0)
        count[seeds] += is_known

    def report(self) -> dict[str, Array]:
        sums, self._sums = self._sums, {}
        return {tag: total / np.where(count > 0, count, np.nan) for tag, (total, count) in sums.items()}


def _mean(values: Array, present: Array | None) -> Array:
    """Along the last axis, which is kept."""
    if present is None:
        return values.mean(axis=-1, keepdims=True)
    return values.sum(axis=-1, keepdims=True, where=present) / present.sum(axis=-1, keepdims=True).clip(min=1)


def _one_episode(batch: Columns, episode: int, baseline: float) -> Columns:
    if "episode" not in batch:
        return batch
    rows = {name: column[batch["episode"] == episode] for name, column in batch.items()}
    return rows | {"share": rows["observed"] - baseline * rows["value"]}
