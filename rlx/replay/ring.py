"""An array that keeps its newest entries."""

from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike

from rlx.core.state import Stateful
from rlx.core.types import Array


class Ring(Stateful):
    """Entries are numbered from 0 as they come. They come in equal blocks, whose length divides `size`."""

    saved = ("count", "_filled")

    def __init__(self, size: int, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> None:
        self.size = size
        self.count = 0
        self._entries = self._zeros((size, *shape), dtype)

    def _zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        return np.zeros(shape, dtype)

    @property
    def _filled(self) -> Array:
        return self._entries[: self.count]

    def adopt(self, values: Array) -> Any:
        """In the form that its entries have."""
        return values

    def append(self, block: Array) -> None:
        start = self.count % self.size
        self._entries[start : start + len(block)] = self.adopt(block)
        self.count += len(block)

    def __getitem__(self, numbers: Array) -> Array:
        # `wrap` walks round one lap at a time, so the laps that are complete are taken off first.
        return self._entries.take(numbers - self.count // self.size * self.size, axis=0, mode="wrap")


class DeviceRing(Ring):
    """Its entries are tensors, so a batch is put together where it is learned from. It is saved as any ring is."""

    def __init__(self, size: int, dtype: DTypeLike, shape: tuple[int, ...] = (), *, device: torch.device) -> None:
        self._device = device
        super().__init__(size, dtype, shape)

    def _zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        return self.adopt(np.zeros(1, dtype)).new_zeros(shape)

    def adopt(self, values: Array) -> Any:
        # A blocking copy would wait for every update that is queued. CUDA has taken the values when this returns.
        return torch.from_numpy(np.ascontiguousarray(values)).to(self._device, non_blocking=True)

    def __getitem__(self, numbers: Array) -> Any:
        return self._entries[self.adopt(numbers % self.size)]
