"""How any action becomes one row of numbers: its choices, each counted from 0, and then its continuous numbers.

A Discrete is one choice, and a MultiDiscrete or a MultiBinary is several. A mask has a flag for each value of each
choice, end to end. A method that picks one of n actions numbers the combinations of the choices instead.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from rlx.core.types import Array
from rlx.envs.observations import Part, assemble, parts_of


class ActionFormat:
    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space = space
        self.parts = list(parts_of(space, "action"))
        self._choice_parts = [part for part in self.parts if not isinstance(part.space, spaces.Box)]
        ordered = self._choice_parts + [part for part in self.parts if isinstance(part.space, spaces.Box)]
        ends = dict(zip((part.path for part in ordered), np.cumsum([p.size for p in ordered]).tolist(), strict=True))
        self.columns = [slice(ends[part.path] - part.size, ends[part.path]) for part in self.parts]
        self.choices = sum(part.size for part in self._choice_parts)
        low, high = np.concatenate([part.bounds for part in ordered], axis=1)
        self.size = len(low)
        self.first = np.where(np.arange(self.size) < self.choices, low, 0).astype(np.int64)  # What is counted as 0.
        self.low, self.high = low - self.first, high - self.first
        self.counts: list[int] = (self.high[: self.choices] + 1).astype(np.int64).tolist()
        self.offsets = np.cumsum([0, *self.counts])[:-1]  # Of each choice's flags in a mask.

    @property
    def combination_count(self) -> int:
        return math.prod(self.counts)

    @cached_property
    def combinations(self) -> Array:
        """The row of each, by its number."""
        return np.indices(self.counts).reshape(self.choices, -1).T

    def numbered(self, rows: Array) -> Array:
        return np.ravel_multi_index(tuple(rows.astype(np.int64).T), self.counts)

    def rows(self, leaves: Sequence[Array]) -> Array:
        """From a batch of each part's values, as the environment takes them."""
        rows = np.empty((len(leaves[0]), self.size))
        for columns, leaf in zip(self.columns, leaves, strict=True):
            rows[:, columns] = leaf.reshape(len(leaf), -1)
        return (rows - self.first).astype(np.float32)

    def leaves(self, rows: Array) -> list[Array]:
        """The inverse of `rows`."""
        leaves = []
        for part, columns in zip(self.parts, self.columns, strict=True):
            values, space = (rows[:, columns] + self.first[columns]).reshape(-1, *part.shape), part.space
            leaves.append(in_box(space, values) if isinstance(space, spaces.Box) else values.astype(space.dtype))
        return leaves

    def unpack(self, rows: Array) -> list[Any]:
        """Each row as the environment takes it."""
        return [assemble(self.space, iter(own)) for own in zip(*self.leaves(rows), strict=True)]

    def first_legal(self, mask: Array | None) -> Array:
        """One row, whose continuous numbers are as near to 0 as they may be."""
        row = np.zeros((1, self.size)).clip(self.low, self.high).astype(np.float32)
        if mask is not None:
            row[0, : self.choices] = [flags.argmax() for flags in np.split(mask, self.offsets[1:])]
        return row

    def flat_mask(self, given: Any) -> Array:
        """A mask may also be nested as the space is. A part that it leaves out is free."""
        if isinstance(given, dict) or (isinstance(given, tuple) and len(given) == len(self.parts) > 1):
            return np.concatenate([_flags(part, given) for part in self._choice_parts])
        is_nested = isinstance(given, tuple | list) and len(given) > 0 and np.ndim(given[0]) > 0
        return np.concatenate(given, axis=None) if is_nested else np.ravel(given)

    def mask_of_combinations(self, masks: Array) -> Array:
        return masks[..., self.combinations + self.offsets].all(axis=-1)

    def mask_of_choices(self, masks: Array) -> Array:
        """The inverse of `mask_of_combinations`."""
        uses = np.zeros((self.combination_count, sum(self.counts)), bool)
        np.put_along_axis(uses, self.combinations + self.offsets, True, axis=1)
        return masks @ uses


def in_box(space: spaces.Box, values: Array) -> Array:
    """In its type. A bound that was rounded to float32 may lie just outside the true one."""
    values = values.astype(space.dtype)
    return values.clip(space.low, space.high) if space.dtype == np.float64 else values


def _flags(part: Part, given: Any) -> Array:
    try:
        flags = part.of(given)
    except KeyError:
        flags = None
    if flags is None:
        low, high = part.bounds
        return np.ones(int((high - low + 1).sum()), bool)
    return np.concatenate(flags, axis=None) if isinstance(flags, tuple | list) else np.ravel(flags)
