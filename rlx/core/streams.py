"""Random streams. Each depends on one seed and one purpose alone, so that none disturbs another."""

import zlib
from collections.abc import Sequence

import numpy as np

from rlx.core.state import Stateful
from rlx.core.types import Array

SEED_LIMIT = 2**31  # ALE takes its seeds as int32.


def stream(seed: int, purpose: str, *keys: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *keys)))


class Streams(Stateful):
    """One stream for each seed of a run."""

    saved = ("generators",)

    def __init__(self, seeds: Sequence[int], purpose: str, *keys: int) -> None:
        self.generators = [stream(seed, purpose, *keys) for seed in seeds]

    def uniform(self, count: int) -> Array:
        """Numbers in [0, 1), shaped [seeds, count]."""
        numbers = np.empty((len(self.generators), count))
        for generator, row in zip(self.generators, numbers, strict=True):
            generator.random(out=row)
        return numbers

    def normal(self, count: int) -> Array:
        numbers = np.empty((len(self.generators), count), np.float32)
        for generator, row in zip(self.generators, numbers, strict=True):
            generator.standard_normal(dtype=np.float32, out=row)
        return numbers

    def integers(self, count: int, below: int) -> Array:
        # Several times faster than Generator.integers at these sizes.
        return (self.uniform(count) * below).astype(np.int64)
