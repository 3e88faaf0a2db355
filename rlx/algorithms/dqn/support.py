"""Keeps the atoms of a categorical distribution around the returns that a seed meets."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from rlx.backend.stacked_module import StackedModule
from rlx.core.state import Stateful
from rlx.envs.collector import Step

log = logging.getLogger(__name__)

_FIRST_END = 100.0


def first_range(ends: tuple[float | None, float | None]) -> tuple[float, float]:
    low, high = ends
    return (
        min(-_FIRST_END, 2 * (high or 0)) if low is None else low,
        max(_FIRST_END, 2 * (low or 0)) if high is None else high,
    )


class Support(Stateful):
    """An end that the config leaves open doubles until it holds each episode's discounted rewards so far."""

    saved = ("_sums", "_ends", "_has_warned")

    def __init__(
        self, stacks: Sequence[StackedModule], ends: tuple[float | None, float | None], copies: int, gamma: float
    ) -> None:
        self._supports = [stack.buffers["value_head.support"] for stack in stacks]
        self._is_open, self._gamma = np.array([end is None for end in ends]), gamma
        self._ends = np.tile(np.array(first_range(ends), float), (len(self._supports[0]), 1))
        self._sums = np.zeros((len(self._ends), copies))
        self._has_warned = False

    def follow(self, step: Step) -> None:
        sums = self._sums
        sums *= self._gamma * ~step.first.reshape(sums.shape)
        sums += step.reward.reshape(sums.shape)
        if ((sums < self._ends[:, :1]) | (sums > self._ends[:, 1:])).any():
            self._widen(np.nan_to_num(np.stack([sums.min(axis=1), sums.max(axis=1)], axis=1), posinf=0, neginf=0))

    def _widen(self, extremes: np.ndarray) -> None:
        ends, outward = self._ends, np.array([-1, 1])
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
