"""Environments resume by replay: from each copy's last seed and its actions since, not from a pickle."""

from collections.abc import Sequence

import numpy as np

from rlx.core.state import Stateful
from rlx.core.streams import SEED_LIMIT, Streams
from rlx.core.types import Array
from rlx.envs.task import Outcome, Simulator

_COLUMNS = ("rows", "reward", "terminated", "truncated")  # The first has the actions.


class Journal(Stateful):
    """Resets a simulator, and notes enough to bring a new one to the same state and to tell whether it got there.

    Each copy's episode before the present one is kept too, since the present one may have no step yet to tell by.
    """

    saved = (
        *("_streams", "_seeds", "_seeded_at", "_earlier_seeds", "_earlier_at"),
        *("_plain_resets", "_first_time", "_action_table"),
    )

    def __init__(self, simulator: Simulator, seeds: Sequence[int], copies_per_seed: int) -> None:
        self._simulator = simulator
        self._streams = Streams(seeds, "environments")
        self._copies_per_seed = copies_per_seed
        copies = len(seeds) * copies_per_seed
        self._seeds, self._seeded_at, self._earlier_seeds, self._earlier_at = np.zeros((4, copies), np.int64)
        self._plain_resets: list[list[int]] = [[] for _ in range(copies)]
        self._first_time = 0
        self._steps: list[tuple[Array, ...]] = []  # `_COLUMNS`, for each time since `_first_time`.

    @property
    def _time(self) -> int:
        return self._first_time + len(self._steps)

    @property
    def _action_table(self) -> dict[str, Array]:
        """The dict lets a stored table of any length take its place."""
        return dict(zip(_COLUMNS, map(np.array, zip(*self._steps, strict=True)), strict=False))

    @_action_table.setter
    def _action_table(self, table: dict[str, Array]) -> None:
        self._steps = list(zip(*(table.get(name, []) for name in _COLUMNS), strict=True))

    def note(self, actions: Array, outcome: Outcome) -> None:
        self._steps.append((actions, outcome.reward, outcome.terminated, outcome.truncated))

    def reset(self, copies: Array, *, afresh: bool = False) -> None:
        """Start the next episode of these copies. `afresh` forgets their past, and seeds them at any cost."""
        seeds: dict[int, int | None] = {}
        time, spacing = self._time, self._simulator.steps_between_seeds
        for copy in copies.tolist():
            if afresh or not spacing or time - self._seeded_at[copy] >= spacing:
                seed = int(self._streams.generators[copy // self._copies_per_seed].random() * SEED_LIMIT)
                earlier = (seed, time) if afresh or spacing else (self._seeds[copy], self._seeded_at[copy])
                self._earlier_seeds[copy], self._earlier_at[copy] = earlier
                seeds[copy], self._seeds[copy], self._seeded_at[copy] = seed, seed, time
                self._plain_resets[copy].clear()
            else:
                seeds[copy] = None
                self._plain_resets[copy].append(time)
        self._simulator.reset(seeds)

    def forget_unneeded(self, active: Array) -> None:
        oldest = int(self._earlier_at[active].min(initial=self._time))
        del self._steps[: oldest - self._first_time]
        self._first_time = oldest

    def replay(self, active: Array) -> Array:
        """Bring a new simulator's active copies to the journal's end. Returns which were paid or ended otherwise."""
        resets: dict[int, dict[int, int | None]] = {}
        for copy in np.flatnonzero(active).tolist():
            for times, seeds in ((self._earlier_at, self._earlier_seeds), (self._seeded_at, self._seeds)):
                resets.setdefault(int(times[copy]), {})[copy] = int(seeds[copy])
            for time in self._plain_resets[copy]:
                resets.setdefault(time, {})[copy] = None
        # ALE steps every copy, so all must have started.
        self._simulator.reset(dict.fromkeys(range(len(active)), 0))
        differs = np.zeros_like(active)
        for time, (actions, *noted) in enumerate(self._steps, self._first_time):
            if time in resets:
                self._simulator.reset(resets[time])
            playing = active & (self._earlier_at <= time) & ~differs
            is_known = ~np.isnan(noted[0]).reshape(len(active), -1).any(axis=1)
            for found, expected in zip(self._simulator.step(actions, playing), noted, strict=False):
                differs |= playing & is_known & (found != expected).reshape(len(active), -1).any(axis=1)
        if self._time in resets:
            self._simulator.reset(resets[self._time])
        return differs
