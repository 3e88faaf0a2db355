"""The exact dynamics of a finite environment, stored sparsely."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.types import Array

MAX_STATES = 2**24  # An observation is a float32, which counts exactly this far.
OUTCOME = np.dtype(
    [("probability", float), ("reward", float), ("noise", float), ("next_state", np.int32), ("terminal", bool)],
    align=True,
)
UP_RIGHT_DOWN_LEFT = ((-1, 0), (0, 1), (1, 0), (0, -1))
_TOLERANCE = 1e-6

# As in OUTCOME. `noise` is the standard deviation of Gaussian noise on the reward.
Row = tuple[float, float, float, int, bool]

_MOVE_NAMES = {(-1, 0): "up", (0, 1): "right", (1, 0): "down", (0, -1): "left"}


def end_in(state: int) -> Row:
    """The outcome that ends an episode for certain, and pays nothing."""
    return 1.0, 0.0, 0.0, state, True


class Grid(NamedTuple):
    """States are its cells, row by row. `moves` has the step in rows and columns that each action aims at."""

    height: int
    width: int
    moves: Sequence[tuple[int, int]]


class Dynamics(NamedTuple):
    """What compiled code needs of a model."""

    starts: Array
    outcomes: Array
    action_mask: Array
    opening_states: Array
    opening_mass: Array  # Cumulative.


@dataclass(frozen=True)
class Model:
    """The outcomes of action a in state s are `outcomes[starts[i] : starts[i + 1]]`, where i = s × actions + a."""

    starts: Array
    outcomes: Array
    action_mask: Array  # [states, actions]
    opening: Array | None  # The chance that an episode starts in each state, if it is known.
    labels: Sequence[object]
    action_labels: Sequence[object]
    grid: Grid | None = None

    @classmethod
    def of_table(
        cls,
        table: Sequence[Sequence[Sequence[Row]]],
        opening: Array | None,
        labels: Sequence[object],
        action_labels: Sequence[object],
        grid: Grid | None = None,
    ) -> Self:
        """`table[state][action]` lists the outcomes. An action with none is illegal."""
        counts = np.array([[len(rows) for rows in state] for state in table])
        outcomes = np.array([row for state in table for rows in state for row in rows], OUTCOME)
        model = cls(np.append(0, counts.cumsum()), outcomes, counts > 0, opening, labels, action_labels, grid)
        totals = np.bincount(model.pairs, outcomes["probability"], counts.size)
        is_wrong = model.action_mask.ravel() & ~(np.abs(totals - 1) <= _TOLERANCE)
        if is_wrong.any():
            state, action = divmod(pair := int(is_wrong.argmax()), model.actions)
            raise UsageError(
                f"The probabilities of action {action_labels[action]} in state {labels[state]} "
                f"sum to {totals[pair]:.7g}, not 1."
            )
        outcomes["probability"] /= totals[model.pairs]
        return model

    @classmethod
    def deterministic(cls, next_state: Array, reward: Array, terminal: Array, opening: Array, grid: Grid) -> Self:
        """The first three are shaped [states, actions]."""
        states, actions = next_state.shape
        outcomes = np.zeros(next_state.size, OUTCOME)
        outcomes["probability"] = 1
        for name, values in (("next_state", next_state), ("reward", reward), ("terminal", terminal)):
            outcomes[name] = values.ravel()
        action_mask = np.ones((states, actions), bool)
        return cls(np.arange(len(outcomes) + 1), outcomes, action_mask, opening, range(states), range(actions), grid)

    @property
    def states(self) -> int:
        return len(self.action_mask)

    @property
    def actions(self) -> int:
        return self.action_mask.shape[1]

    @property
    def pairs(self) -> Array:
        """For each outcome, the i of its state and action."""
        return np.repeat(np.arange(self.action_mask.size, dtype=np.int32), np.diff(self.starts))

    @cached_property
    def dynamics(self) -> Dynamics:
        assert self.opening is not None
        states = np.flatnonzero(self.opening)
        mass = self.opening[states].cumsum()
        return Dynamics(self.starts, self.outcomes, self.action_mask, states, mass / mass[-1])

    def state_name(self, state: int) -> str:
        """On a grid, its row and column."""
        return str(divmod(int(state), self.grid.width) if self.grid and self.grid.height > 1 else self.labels[state])

    def action_name(self, action: int) -> str:
        return (
            _MOVE_NAMES[self.grid.moves[action]] if self.grid and self.grid.moves else str(self.action_labels[action])
        )

    @cached_property
    def is_final(self) -> Array:
        """The states that episodes end in and never act in, whose value is 0."""
        return np.isin(np.arange(self.states), self.outcomes["next_state"][self.outcomes["terminal"]]) & ~self.is_live

    @cached_property
    def is_live(self) -> Array:
        """The states that an episode can act in."""
        from scipy.sparse import coo_array, csgraph  # It takes a while, and most runs have no model.

        pairs, outcomes = self.pairs, self.outcomes
        goes_on = self.action_mask.ravel()[pairs] & ~outcomes["terminal"] & (outcomes["probability"] > 0)
        may_open = self.opening
        if may_open is None:
            may_open = ~np.isin(np.arange(self.states), outcomes["next_state"][outcomes["terminal"]])
        # One more node leads to every opening state.
        origin = np.append(pairs[goes_on] // self.actions, np.full(np.count_nonzero(may_open), self.states, np.int32))
        target = np.append(outcomes["next_state"][goes_on], np.flatnonzero(may_open).astype(np.int32))
        graph = coo_array((np.ones(len(origin)), (origin, target)), shape=(self.states + 1,) * 2)
        return np.isin(np.arange(self.states), csgraph.breadth_first_order(graph, self.states)[0])
