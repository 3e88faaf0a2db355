"""Environments resume by replay: from each copy's last seed and its actions since, not from a pickle."""

from collections.abc import Sequence

import numpy as np

from rlx.core.state import Stateful
from rlx.core.streams import SEED_LIMIT, Streams
from rlx.core.types import Array
from rlx.envs.task import Simulator


class Journal(Stateful):
    """Resets and steps a simulator, and notes enough to bring a new one to the same state."""

    saved = ("_streams", "_seeds", "_seeded_at", "_plain_resets", "_first_time", "_action_table")

    def __init__(self, simulator: Simulator, seeds: Sequence[int], copies_per_seed: int) -> None:
        self._simulator = simulator
        self._streams = Streams(seeds, "environments")
        self._copies_per_seed = copies_per_seed
        copies = len(seeds) * copies_per_seed
        self._seeds = np.zeros(copies, np.int64)
        self._seeded_at = np.zeros(copies, np.int64)
        self._plain_resets: list[list[int]] = [[] for _ in range(copies)]
        self._first_time = 0
        self._actions: list[Array] = []  # One row for each time since `_first_time`.

    @property
    def _time(self) -> int:
        return self._first_time + len(self._actions)

    @property
    def _action_table(self) -> dict[str, Array]:
        """The rows as one array. The dict lets a stored table of any length take its place."""
        return {"rows": np.array(self._actions)} if self._actions else {}

    @_action_table.setter
    def _action_table(self, table: dict[str, Array]) -> None:
        self._actions = list(table.get("rows", []))

    def note(self, actions: Array) -> None:
        self._actions.append(actions)

    def reset(self, copies: Array, *, afresh: bool = False) -> None:
        """Start the next episode of these copies. `afresh` seeds them even where that is dear."""
        seeds: dict[int, int | None] = {}
        for copy in copies.tolist():
            if afresh or self._time - self._seeded_at[copy] >= self._simulator.steps_between_seeds:
                generator = self._streams.generators[copy // self._copies_per_seed]
                seeds[copy] = self._seeds[copy] = int(generator.random() * SEED_LIMIT)
                self._seeded_at[copy] = self._time
                self._plain_resets[copy].clear()
            else:
                seeds[copy] = None
                self._plain_resets[copy].append(self._time)
        self._simulator.reset(seeds)

    def forget_unneeded(self, active: Array) -> None:
        oldest = int(self._seeded_at[active].min(initial=self._time))
        del self._actions[: oldest - self._first_time]
        self._first_time = oldest

    def replay(self, active: Array) -> None:
        """Bring the active copies of a new simulator to where the journal ends."""
        resets: dict[int, dict[int, int | None]] = {}
        for copy in np.flatnonzero(active).tolist():
            resets.setdefault(int(self._seeded_at[copy]), {})[copy] = int(self._seeds[copy])
            for time in self._plain_resets[copy]:
                resets.setdefault(time, {})[copy] = None
        # ALE steps every copy, so all must have started.
        self._simulator.reset(dict.fromkeys(range(len(active)), 0))
        for time in range(self._first_time, self._time + 1):
            if time in resets:
                self._simulator.reset(resets[time])
            if time < self._time:
                self._simulator.step(self._actions[time - self._first_time], active & (self._seeded_at <= time))
