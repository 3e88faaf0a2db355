"""Arrays that several processes see."""

import mmap
import os
import tempfile
from typing import Any, NamedTuple

import numpy as np

from rlx.core.types import Array


def new_memory_file() -> int:
    if hasattr(os, "memfd_create"):  # Unlike /dev/shm, it is not capped in a container.
        return os.memfd_create("rlx")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Region(NamedTuple):
    """A part of such a file, which holds one array for each field of `layout`."""

    start: int
    layout: np.dtype[Any]

    @property
    def end(self) -> int:
        """Where the next may start."""
        return self.start + (self.layout.itemsize // mmap.ALLOCATIONGRANULARITY + 1) * mmap.ALLOCATIONGRANULARITY

    def arrays(self, file: int) -> dict[str, Array]:
        if os.fstat(file).st_size < self.end:
            os.ftruncate(file, self.end)
        record = np.ndarray((), self.layout, mmap.mmap(file, self.layout.itemsize, offset=self.start))
        return {name: record[name] for name in self.layout.names or ()}
