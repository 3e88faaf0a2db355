"""Replay without priorities."""

from collections.abc import Sequence

import numpy as np

from rlx.core.types import Count
from rlx.replay.buffer import Batch, Demand, Replay


class UniformReplay(Replay):
    def __init__(self, demand: Demand, *, capacity: Count) -> None:
        super().__init__(demand, capacity)

    def sample(self, due: Sequence[int]) -> Batch:
        return self.read(self._streams.integers(len(due) * self.demand.batch_size, below=len(self)))


class NoReplay(Replay):
    """Each update learns from the newest transitions whose n steps are complete."""

    def __init__(self, demand: Demand) -> None:
        super().__init__(demand, demand.batch_size + demand.n_step * demand.task.num_envs)

    def sample(self, due: Sequence[int]) -> Batch:
        demand = self.demand
        ends = np.array(due)[:, None] - (demand.n_step - 1) * demand.task.num_envs
        newest = (ends + np.arange(-demand.batch_size, 0)).ravel().clip(min=0)
        return self.read(np.tile(newest % self.capacity, (len(demand.seeds), 1)))
