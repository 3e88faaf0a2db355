"""A game's shape, its symmetries, and how people write its moves."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.games.board import BOARD, EDGE, EMPTY, HISTORY, MOVES_PER_CELL, PASS

_LETTERS = "ABCDEFGHJKLMNOPQRST"  # Go players leave out I.


class Record(NamedTuple):
    moves: Array  # Each is 2 × action + colour.
    given: int = 0  # So many of them only set the game up: a handicap, or a random opening.
    margin: float = np.nan  # By which Black won. It is infinite after a resignation, and NaN if unknown.


@dataclass(frozen=True)
class Game:
    """Black moves first. An action is a cell, or a column where stones fall; Go's last one is the pass."""

    name: str
    rows: int
    columns: int
    line: int = 0  # The length that wins. Go has none.
    has_gravity: bool = False
    komi: float = 0.0

    @property
    def is_go(self) -> bool:
        return not self.line

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def actions(self) -> int:
        return self.columns if self.has_gravity else self.cells + self.is_go

    @property
    def most_moves(self) -> int:
        return self.cells * (MOVES_PER_CELL if self.is_go else 1)

    @property
    def planes_shape(self) -> tuple[int, int, int]:
        return 2 * (HISTORY if self.is_go else 1) + 1, self.rows, self.columns

    @property
    def sides(self) -> tuple[str, str]:
        return ("Black", "White") if self.is_go else ("X", "O")

    @cached_property
    def points(self) -> Array:
        """Of each cell."""
        row, column = np.divmod(np.arange(self.cells), self.columns)
        return (row + 1) * (self.columns + 1) + column + 1

    @cached_property
    def symmetries(self) -> Array:
        """For each way to turn the board, the cell that it brings to each place. The first changes nothing."""
        grid = np.arange(self.cells).reshape(self.rows, self.columns)
        turns = [np.rot90(grid, turn) for turn in range(1 if self.has_gravity else 4)]
        return np.array([view.ravel() for turned in turns for view in (turned, np.fliplr(turned))])

    @cached_property
    def turned_actions(self) -> Array:
        """The same for actions."""
        return np.insert(self.symmetries, self.cells, self.cells, axis=1)[:, : self.actions]

    @cached_property
    def start(self) -> Array:
        """An array of one empty board."""
        boards, points = np.zeros(1, BOARD), self.points
        board, size = boards[0], (self.rows + 2) * (self.columns + 1) + 1
        for name in ("line", "has_gravity", "rows", "columns", "most_moves", "komi"):
            board[name] = getattr(self, name)
        board["points"], board["words"], board["stones"] = size, -(-size // 64), EDGE
        board["stones"][points] = EMPTY
        board["row_of"][points], board["column_of"][points] = np.divmod(np.arange(self.cells), self.columns)
        board["action_of"][points] = board["column_of"][points] if self.has_gravity else np.arange(self.cells)
        board["action_of"][PASS] = self.cells
        playable = points[: self.actions]
        board["open_count"] = count = len(playable)
        board["open"][:count] = board["point_of"][:count] = playable
        board["place_in_open"][playable] = np.arange(count)
        return boards

    @cached_property
    def move_names(self) -> list[str]:
        """By action."""
        if self.has_gravity:
            return self.column_names
        names = [f"{letter}{row + 1}" for row in range(self.rows) for letter in self.column_names]
        return names + ["pass"] * self.is_go

    @property
    def column_names(self) -> list[str]:
        return [str(column + 1) if self.has_gravity else _LETTERS[column] for column in range(self.columns)]

    def action_named(self, text: str) -> int:
        names = [name.lower() for name in self.move_names]
        if text.lower() not in names:
            span = f"{self.move_names[0]} to {self.move_names[-1 - self.is_go]}{', or pass' * self.is_go}"
            raise UsageError(f"{text!r} is not a move in {self.name}. Moves run from {span}.")
        return names.index(text.lower())

    def outcome(self, margin: float) -> str:
        """As SGF and GTP write it: B+3.5, W+R, 0 for a draw, or ? if it is unknown."""
        if margin == 0 or np.isnan(margin):
            return "0" if margin == 0 else "?"
        by = "R" if np.isinf(margin) else f"{abs(margin):g}" * self.is_go
        return f"{self.sides[int(margin < 0)][0]}+{by}"


TIC_TAC_TOE = Game("tic-tac-toe", 3, 3, line=3)
CONNECT_FOUR = Game("Connect Four", 6, 7, line=4, has_gravity=True)


def go(size: int, komi: float) -> Game:
    return Game(f"{size}×{size} Go", size, size, komi=komi)
