"""Replay without priorities."""

from collections.abc import Sequence

import numpy as np

from rlx.core.types import Count
from rlx.replay.buffer import Batch, Replay, ReplaySpec


class UniformReplay(Replay):
    def __init__(self, spec: ReplaySpec, *, capacity: Count) -> None:
        super().__init__(spec, capacity)

    def sample(self, due: Sequence[int]) -> Batch:
        return self.read(self._streams.integers(len(due) * self.spec.batch_size, below=len(self)))


class NoReplay(Replay):
    """Each update learns from the newest transitions whose n steps are complete."""

    def __init__(self, spec: ReplaySpec) -> None:
        super().__init__(spec, spec.batch_size + spec.n_step * spec.task.num_envs)

    def sample(self, due: Sequence[int]) -> Batch:
        spec = self.spec
        ends = np.array(due)[:, None] - (spec.n_step - 1) * spec.task.num_envs
        newest = (ends + np.arange(-spec.batch_size, 0)).ravel().clip(min=0)
        return self.read(np.tile(newest % self.capacity, (len(spec.seeds), 1)))
