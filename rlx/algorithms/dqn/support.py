"""Keeps the atoms of a categorical distribution around the returns that a seed meets."""

import logging
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch

from rlx.backend.stacked_module import StackedModule
from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.envs.collector import Step

log = logging.getLogger(__name__)

_FIRST_END, _FIRST_FITTED_END = 100.0, 2.0**-20


def first_range(ends: tuple[float | None, float | None], fits_returns: bool) -> tuple[float, float]:
    """A range that is to fit the returns starts narrower than any, since it can only widen."""
    (low, high), first = ends, _FIRST_FITTED_END if fits_returns else _FIRST_END
    return min(-first, 2 * (high or 0)) if low is None else low, max(first, 2 * (low or 0)) if high is None else high


def add_rewards(sums: Array, step: Step, gamma: float) -> None:
    """`sums` has each episode's discounted rewards so far, shaped [seeds, copies]."""
    sums *= gamma * ~step.first.reshape(sums.shape)
    sums += step.reward.reshape(sums.shape)


def largest_sum(steps: Step, gamma: float) -> float:
    """The size of the largest such sum, in episodes that lie end to end."""
    terms = zip(steps.reward.tolist(), (gamma * ~steps.first).tolist(), strict=True)
    return max(map(abs, accumulate(terms, lambda total, term: term[0] + term[1] * total, initial=0.0)))


class Support(Stateful):
    """An end that the config leaves open doubles until it holds each episode's discounted rewards so far.

    With `fits_returns` it must hold their negatives too, since a return can have a sign that none of them has.
    """

    saved = ("_sums", "_ends", "_has_warned")

    def __init__(
        self,
        stacks: Sequence[StackedModule],
        ends: tuple[float | None, float | None],
        copies: int,
        gamma: float,
        *,
        fits_returns: bool,
    ) -> None:
        self._supports = [stack.buffers["value_head.support"] for stack in stacks]
        self._is_open, self._gamma = np.array([end is None for end in ends]), gamma
        self._ends = np.tile(np.array(first_range(ends, fits_returns), float), (len(self._supports[0]), 1))
        self._sums = np.zeros((len(self._ends), copies))
        self._fits_returns, self._has_warned = fits_returns, False

    def follow(self, step: Step) -> None:
        sums = self._sums
        add_rewards(sums, step, self._gamma)
        if ((sums < self._ends[:, :1]) | (sums > self._ends[:, 1:])).any():
            self._widen(np.nan_to_num(np.stack([sums.min(axis=1), sums.max(axis=1)], axis=1), posinf=0, neginf=0))

    def follow_demonstrations(self, steps: Step) -> None:
        self._widen(np.where(self._is_open, [-1, 1], 0) * np.full(self._ends.shape, largest_sum(steps, self._gamma)))

    def follow_loaded_weights(self, steps: int) -> None:
        self._ends[:, self._is_open] = self._supports[0].numpy(force=True)[:, [0, -1]][:, self._is_open]

    def _widen(self, extremes: np.ndarray) -> None:
        ends, outward = self._ends, np.array([-1, 1])
        if self._fits_returns:
            extremes = np.where(self._is_open, outward * np.abs(extremes).max(axis=1, keepdims=True), extremes)
        while (is_short := self._is_open & ((extremes - ends) * outward > 0)).any():
            ends[is_short] *= 2
            for seed_index in np.flatnonzero(is_short.any(axis=1)).tolist():
                low, high = ends[seed_index].tolist()
                for support in self._supports:
                    support[seed_index] = torch.linspace(low, high, support.shape[1])
        is_far = (extremes - ends) * outward > (ends[:, 1:] - ends[:, :1]) / 2
        if is_far.any() and not self._has_warned:
            self._has_warned = True
            low, high = ends[is_far.any(axis=1)][0]
            log.warning(
                f"Discounted returns reach {extremes[is_far][0]:.3g}, far outside algo.v_min={low:g} to "
                f"algo.v_max={high:g}, so values are cut off there. Set those to null, and they widen by themselves."
            )
