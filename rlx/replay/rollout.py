"""On-policy experience, which is kept only until it has been learned from.

Columns are arrays by name. A dict lets a checkpoint's arrays of any length take their place.
"""

import numpy as np

from rlx.core.state import Stateful
from rlx.core.types import Array

Columns = dict[str, Array]


class Rollout(Stateful):
    """The steps since the last update."""

    saved = ("_table",)

    def __init__(self) -> None:
        self.rows: list[Columns] = []  # Each column is shaped [seeds, copies, ...].

    @property
    def _table(self) -> Columns:
        return {name: np.array([row[name] for row in self.rows]) for name in self.rows[0]} if self.rows else {}

    @_table.setter
    def _table(self, table: Columns) -> None:
        self.rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]

    def take(self) -> Columns:
        """All of them, shaped [time, seeds, copies, ...]."""
        table, self.rows = self._table, []
        return table


def by_seed(column: Array) -> Array:
    """From [time, seeds, copies, ...] to [seeds, time × copies, ...]."""
    return column.swapaxes(0, 1).reshape(column.shape[1], -1, *column.shape[3:])


class WholeEpisodes(Stateful):
    """Holds back each copy's steps until their episode has ended."""

    saved = ("_waiting",)

    def __init__(self, copies: int) -> None:
        self._waiting: list[list[Columns]] = [[] for _ in range(copies)]

    def finished_by(self, table: Columns) -> list[Columns]:
        """For each seed, the episodes that end in this table, end to end. There may be none."""
        _, seeds, copies = table["ended"].shape
        by_seed: list[list[Columns]] = [[] for _ in range(seeds)]
        for waiting, (seed, copy) in zip(self._waiting, np.ndindex(seeds, copies), strict=True):
            cut = int(np.flatnonzero(table["ended"][:, seed, copy]).max(initial=-1)) + 1
            if cut:
                by_seed[seed] += waiting
                waiting.clear()
            by_seed[seed].append({name: column[:cut, seed, copy] for name, column in table.items()})
            waiting.append({name: column[cut:, seed, copy].copy() for name, column in table.items()})
        return [{name: np.concatenate([part[name] for part in parts]) for name in table} for parts in by_seed]

    def drop(self, seed_index: int, copies: int) -> None:
        for waiting in self._waiting[seed_index * copies : (seed_index + 1) * copies]:
            waiting.clear()
