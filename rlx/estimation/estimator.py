"""A running mean with its 95% interval, in constant memory."""

from typing import NamedTuple

import numpy as np

from rlx.analysis.statistics import NORMAL_95, normal_interval
from rlx.core.errors import UsageError
from rlx.core.moments import Moments
from rlx.core.streams import stream
from rlx.core.types import Array
from rlx.estimation.problems import Problem
from rlx.estimation.tails import Tails

_NUMBERS_AT_ONCE = 1 << 16  # They stay in the processor's cache.


class Convergence(NamedTuple):
    """The estimate after each of a growing number of samples."""

    samples: Array
    value: Array
    low: Array
    high: Array
    doubt: str | None  # Why the last interval cannot be trusted.


def estimate(problem: Problem, samples: int, seed: int, points: int = 200) -> Convergence:
    random, moments, at_once = stream(seed, "estimate"), Moments((1,)), max(_NUMBERS_AT_ONCE // problem.dimensions, 256)
    counts = np.unique(np.geomspace(samples, min(10, samples), points).round().astype(np.int64))
    mean, variance = np.empty((2, len(counts)))
    # Wilson's interval holds however few samples hit.
    tails = None if problem.is_hit_or_miss or problem.is_constant else Tails()
    with np.errstate(all="ignore"):
        for index, count in enumerate(counts.tolist()):
            while moments.count < count:
                values = problem.draw(random, min(at_once, count - moments.count))
                moments.add(values[None])
                if tails:
                    tails.add(values)
            mean[index], variance[index] = moments.mean[0], moments.variance[0]
        if problem.is_hit_or_miss:
            low, high = _wilson_interval(mean, counts)
        else:
            _, low, high = normal_interval(mean, np.sqrt(variance / (counts - 1)))
        if not np.isfinite(high[-1]):
            raise UsageError("The function's values are too large to sum. Scale it down.")
        low, high = np.sort([problem.answer(low), problem.answer(high)], axis=0)
        return Convergence(counts, problem.answer(mean), low, high, tails.doubt() if tails else None)


def _wilson_interval(share: Array, count: Array) -> tuple[Array, Array]:
    """Unlike the normal one, it stays right when nearly all samples miss, or hit."""
    pull = NORMAL_95**2 / count
    radius = np.sqrt(pull * (share * (1 - share) + pull / 4))
    return ((share + pull / 2 - radius) / (1 + pull)).clip(min=0), (share + pull / 2 + radius) / (1 + pull)
