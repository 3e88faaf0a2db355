"""In place of a network: one row of a table for each observation."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.errors import UsageError
from rlx.core.types import Array, Count
from rlx.envs.mdp.model import MAX_STATES
from rlx.envs.observations import Part
from rlx.envs.task import Task
from rlx.rules.q_learning import greedy

_UNBOUNDED = 1e30


class Table(nn.Module):
    """Packed observations in, state numbers out. A continuous number falls in one of equal bins, or the nearest."""

    low: Tensor
    width: Tensor
    last: Tensor
    place: Tensor

    def __init__(
        self, task: Task, *, bins: Count | list[Count] | None, bounds: list[tuple[float, float]] | None
    ) -> None:
        super().__init__()
        if task.observations.is_image:
            raise UsageError(
                f"A table cannot hold the images of {task.name}. Use a method with a network, such as dqn."
            )
        low, high, is_whole = np.concatenate([_ranges(part) for part in task.observations.parts], axis=1)
        self._is_whole, counts = is_whole.astype(bool), high - low
        if size := int((~self._is_whole).sum()):
            counts[~self._is_whole] = _checked_bins(task, bins, bounds, size)
            if bounds:
                low[~self._is_whole], high[~self._is_whole] = np.transpose(bounds)
            if not ((low < high) & (high - low < _UNBOUNDED)).all():
                raise UsageError(
                    f"Bins for {task.name} need finite bounds, lowest first. "
                    f"Set network.bounds=[[low,high],…], with {size} pair(s)."
                )
        elif bins or bounds:
            raise UsageError(
                f"The observations of {task.name} are discrete already. Leave network.bins and bounds out."
            )
        self._counts = [int(count) for count in counts]
        self.states = math.prod(self._counts)
        if self.states > MAX_STATES:
            raise UsageError(f"A table for {task.name} would have over {MAX_STATES:,} states. Use fewer bins, or dqn.")
        constants = {
            "low": low,
            "width": (high - low) / counts,
            "last": counts - 1,
            "place": self.states / counts.cumprod(),
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))

    def forward(self, packed: Tensor) -> Tensor:
        digits = ((packed - self.low) / self.width).nan_to_num(0).floor().clamp(min=0).minimum(self.last)
        return (digits * self.place).sum(-1).long()

    def states_of(self, packed: Array) -> Array:
        return self.forward(torch.from_numpy(packed)).numpy()

    def labels(self) -> Sequence[object]:
        """Each state's observation, with a bin given by its middle."""
        axes: list[Sequence[Any]] = [
            range(int(low), int(low) + count) if is_whole else [f"{low + (i + 0.5) * width:.4g}" for i in range(count)]
            for low, width, count, is_whole in zip(
                self.low.tolist(), self.width.tolist(), self._counts, self._is_whole, strict=True
            )
        ]
        if len(axes) == 1 and self._is_whole[0]:
            return axes[0]
        return [f"({', '.join(map(str, state))})" for state in itertools.product(*axes)]


class TableActor(nn.Module):
    scores: Tensor

    def __init__(self, table: Table, scores: Array) -> None:
        super().__init__()
        self.table = table
        self.register_buffer("scores", torch.tensor(scores))

    def forward(self, observation: Tensor, action_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        scores = self.scores.index_select(0, self.table(observation))
        return greedy(scores, action_mask)[0], scores.float()


def _ranges(part: Part) -> Array:
    """For each number in the part: its lowest value, its upper edge, and whether it is a whole number."""
    low, high = part.bounds
    return np.array([low, high + part.is_counted, np.full(part.size, part.is_counted)])


def _checked_bins(task: Task, bins: int | list[int] | None, bounds: list[Any] | None, size: int) -> int | list[int]:
    if bins is None:
        raise UsageError(
            f"{task.name} has continuous observations, and a table needs bins for them. "
            "Set network.bins=10, or give a list with a count for each number."
        )
    for key, value in (("bins", bins), ("bounds", bounds)):
        if isinstance(value, list) and len(value) != size:
            raise UsageError(f"network.{key} has {len(value)} entries, but {task.name} has {size} continuous numbers.")
    return bins
