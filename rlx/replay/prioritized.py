"""Prioritized replay (Schaul et al., 2016), by size of error and by rank."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from rlx.core.schedules import Schedule
from rlx.core.types import Array, Count, NonNegative, Positive
from rlx.envs.collector import Step
from rlx.replay.buffer import Batch, Replay, ReplaySpec
from rlx.replay.rank_tree import RankTree
from rlx.replay.sum_tree import SumTree


class _ByPriority(Replay):
    """A new transition gets the greatest error seen so far, and a sampled one gets its latest."""

    saved = (*Replay.saved, "_greatest_error", "_tree")
    prioritized = True

    def __init__(self, spec: ReplaySpec, capacity: int, beta: Schedule) -> None:
        super().__init__(spec, capacity)
        self._beta = beta
        self._greatest_error = np.ones((len(spec.seeds), 1))

    def add(self, step: Step) -> None:
        slots = self.added % self.capacity + np.arange(self._width)
        super().add(step)
        seeds = len(self.spec.seeds)
        self._assign(np.tile(slots, (seeds, 1)), self._greatest_error.repeat(self._width, axis=1))

    def sample(self, due: Sequence[int]) -> Batch:
        (step,) = due  # Each update changes the priorities for the next.
        # One draw from each of `size` equal slices of the distribution.
        size = self.spec.batch_size
        slots, priority = self._draw((np.arange(size) + self._streams.uniform(size)) / size)
        # This is (N·p)^−β over its maximum in the batch.
        weight = (priority.min(axis=1, keepdims=True) / priority) ** self._beta(step)
        return self.read(slots)._replace(weight=weight.astype(np.float32))

    def reprioritize(self, slots: Array, errors: Array) -> None:
        # A diverged seed is about to be retired, and must not break the tree before then.
        errors = np.where(np.isfinite(errors), errors, 0).astype(np.float64)
        np.maximum(self._greatest_error, errors.max(axis=1, keepdims=True), out=self._greatest_error)
        self._assign(slots, errors)

    @abstractmethod
    def _assign(self, slots: Array, errors: Array) -> None: ...

    @abstractmethod
    def _draw(self, quantiles: Array) -> tuple[Array, Array]:
        """The slots at these quantiles of the distribution, and their probabilities up to a factor."""


class ProportionalReplay(_ByPriority):
    """p ∝ (|δ| + ε)^α."""

    index_bytes = SumTree.BYTES_PER_SLOT

    def __init__(
        self, spec: ReplaySpec, *, capacity: Count, alpha: NonNegative, beta: Schedule, epsilon: Positive
    ) -> None:
        super().__init__(spec, capacity, beta)
        self._alpha = alpha
        self._epsilon = epsilon
        self._tree = SumTree(len(spec.seeds), self.capacity)

    def _assign(self, slots: Array, errors: Array) -> None:
        self._tree.assign(slots, (errors + self._epsilon) ** self._alpha)

    def _draw(self, quantiles: Array) -> tuple[Array, Array]:
        return self._tree.find(quantiles)


class RankReplay(_ByPriority):
    """p ∝ rank^−α, where the largest |δ| has rank 1. The ranks are exact at every draw."""

    index_bytes = RankTree.BYTES_PER_SLOT + 8

    def __init__(self, spec: ReplaySpec, *, capacity: Count, alpha: NonNegative, beta: Schedule) -> None:
        super().__init__(spec, capacity, beta)
        self._alpha = alpha
        self._mass_up_to_rank = np.cumsum(np.arange(1.0, self.capacity + 1) ** -alpha)
        self._tree = RankTree(len(spec.seeds), self.capacity)

    def _assign(self, slots: Array, errors: Array) -> None:
        self._tree.assign(slots, errors)

    def _draw(self, quantiles: Array) -> tuple[Array, Array]:
        mass = self._mass_up_to_rank[: len(self)]
        larger = mass.searchsorted(quantiles * mass[-1])
        return self._tree.find(larger), (larger + 1.0) ** -self._alpha
