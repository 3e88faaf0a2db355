"""The interquartile mean with its bootstrap interval (Agarwal et al., 2021)."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from rlx.core.types import Array

_RESAMPLES = 2_000
_RESAMPLES_AT_ONCE = 200  # A study can have 10,000 seeds in each environment.
_ENDS = (0.025, 0.975)
NORMAL_95 = 1.959964


class Estimate(NamedTuple):
    """With one sample there is no interval, and its ends are NaN."""

    value: Array
    low: Array
    high: Array


def interquartile_mean(samples: Array) -> Estimate:
    """Over the first axis: the mean without the lowest and the highest quarter, each rounded down."""
    return _trimmed_mean(samples, len(samples) // 4)


def stratified_interquartile_mean(strata: Sequence[Array]) -> Estimate:
    """Of all samples together. Each stratum weighs the same, whatever its size, and is resampled by itself."""
    samples = np.concatenate(strata)
    order, cut = np.argsort(samples), len(samples) // 4 / len(samples)
    weights = np.concatenate([np.full(len(stratum), 1 / len(stratum) / len(strata)) for stratum in strata])

    def trimmed_mean(counts: Array) -> Array:
        share_below = np.cumsum((counts * weights)[..., order], axis=-1).clip(cut, 1 - cut)
        return np.diff(share_below, prepend=cut) @ samples[order] / (1 - 2 * cut)

    value = trimmed_mean(np.ones(len(samples)))
    if min(map(len, strata)) == 1:
        return Estimate(value, value * np.nan, value * np.nan)
    rng = np.random.default_rng(0)
    resampled = [
        trimmed_mean(np.hstack([rng.multinomial(n, np.full(n, 1 / n), _RESAMPLES_AT_ONCE) for n in map(len, strata)]))
        for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE)
    ]
    return Estimate(value, *np.quantile(resampled, _ENDS))


def mean(samples: Array) -> Estimate:
    return _trimmed_mean(samples, 0)


def mean_with_normal_interval(samples: Array) -> Estimate:
    return normal_interval(np.asarray(samples.mean()), samples.std() / np.sqrt(len(samples) - 1))


def normal_interval(value: Array, standard_error: Array) -> Estimate:
    """For a mean of so many samples that a bootstrap would say the same."""
    return Estimate(value, value - NORMAL_95 * standard_error, value + NORMAL_95 * standard_error)


@np.errstate(invalid="ignore")  # An infinite value leaves no interval.
def _trimmed_mean(samples: Array, cut: int) -> Estimate:
    ordered = np.sort(samples, axis=0)
    value = ordered[cut : len(ordered) - cut].mean(axis=0)
    if len(ordered) == 1:
        return Estimate(value, value * np.nan, value * np.nan)
    low, high = np.quantile(_resampled_weights(len(ordered), cut) @ ordered, _ENDS, axis=0)
    return Estimate(value, low, high)


@cache
def _resampled_weights(count: int, cut: int) -> Array:
    """For each resample, the weight that its trimmed mean gives to the smallest sample, the next, and so on.

    Drawing ranks, not values, makes the bootstrap of a whole curve one matrix product.
    """
    ranks = np.sort(np.random.default_rng(0).integers(count, size=(_RESAMPLES, count)), axis=1)
    kept = ranks[:, cut : count - cut]
    return np.stack([np.bincount(row, minlength=count) for row in kept]) / kept.shape[1]
