"""Whether the largest samples leave the normal interval worth trusting."""

import numpy as np
from scipy.special import gammainc

from rlx.core.types import Array

_KEPT = 3_000
_ENOUGH_SAMPLES = 50  # To carry the sum, for their mean to be near normal.
_SHORTEST_TAIL = 10


class Tails:
    """The samples' largest distances from their median, and the sum of all the distances, in constant memory."""

    def __init__(self) -> None:
        self._count, self._total = 0, 0.0
        self._median: float | None = None  # Of the first few thousand samples.
        self._waiting: list[Array] = []
        self._largest = np.zeros(0)  # In descending order.

    def add(self, samples: Array) -> None:
        self._count += len(samples)
        self._waiting.append(samples)
        if self._count >= _KEPT:
            self._absorb()

    def doubt(self) -> str | None:
        """Why the interval cannot be trusted, if it cannot."""
        self._absorb()
        if self._total == 0:
            return "every sample has the same value, so a rare event may have been missed. Take more samples."
        distances = self._largest[self._largest > 0] / self._largest[0]
        if _has_infinite_variance(distances[: self._count // 5], self._count):
            return "a few samples carry the sum, in a tail so heavy that the variance or the mean may be infinite."
        # Kish's effective sample size. For an event, it is the number of hits.
        effective = (self._total / self._largest[0]) ** 2 / np.square(distances).sum()
        if effective < min(_ENOUGH_SAMPLES, self._count / 30):
            return f"a few samples carry the sum, about {effective:.0f} of {self._count:,}. Take more samples."
        return None

    def _absorb(self) -> None:
        if not self._waiting:
            return
        samples, self._waiting = np.concatenate(self._waiting), []
        if self._median is None:
            self._median = float(np.median(samples))
        distances = np.abs(samples - self._median)
        self._total += distances.sum()
        if len(self._largest) == _KEPT:
            distances = distances[distances > self._largest[-1]]
        self._largest = np.sort(np.append(self._largest, distances))[::-1][:_KEPT]


def _has_infinite_variance(tail: Array, samples: int) -> bool:
    """Whether a descending tail looks like a Pareto one of shape 1/2 or more."""
    # The margin is for noise.
    if len(tail) < _SHORTEST_TAIL or _shape(tail) < 0.37 + 1.5 / np.sqrt(len(tail)):
        return False
    # A tail that is a large share of the samples may thin further out, as a normal variable's fourth power's does.
    if len(tail) >= max(1_000, samples / 30) and _shape(tail[: len(tail) // 5]) < 0.33:
        return False
    # A high but bounded peak has that shape too, until near its top. So Hill's estimator must allow 1/2 at every
    # depth: at that shape, twice its sum of logarithms has a gamma distribution.
    depth, logs = np.arange(1, len(tail)), np.log(tail)
    chance = gammainc(depth, 2 * (logs.cumsum()[:-1] - depth * logs[1:]).clip(min=0))
    return bool(chance[_SHORTEST_TAIL - 2 :].min() > 1e-6)


def _shape(tail: Array) -> float:
    """That of a generalised Pareto distribution, from the first two L-moments."""
    excess = tail[tail > tail[-1]] - tail[-1]
    if len(excess) < _SHORTEST_TAIL or excess[0] == excess[-1]:
        return -np.inf
    return 2 - excess.mean() / np.mean(excess * np.linspace(1, -1, len(excess)))
