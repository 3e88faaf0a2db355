"""A running mean and variance (Chan et al., 1979)."""

import numpy as np

from rlx.core.state import Stateful
from rlx.core.types import Array


class Moments(Stateful):
    saved = ("count", "mean", "variance")

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count = 0
        self.mean, self.variance = np.zeros((2, *shape))

    def add(self, samples: Array) -> None:
        """`samples` is shaped [seeds or 1, any number, ...]."""
        self.count += samples.shape[1]
        share, gap = samples.shape[1] / self.count, samples.mean(axis=1, dtype=float) - self.mean
        self.variance += share * (samples.var(axis=1, dtype=float) - self.variance + (1 - share) * gap**2)
        self.mean += share * gap
