"""Finished games to learn from. Only their moves are kept, and a position is played out when it is drawn."""

import sys
from collections.abc import Iterator

import numpy as np

from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.games.boards import Boards
from rlx.games.game import Game, Record
from rlx.replay.rollout import Columns

_BOARDS_AT_ONCE = 128
_HELD_OUT_EVERY = 20  # Games. Positions of one game are alike, so it is held out whole.
_MOST_ASSESSED = 4_096


class Positions(Stateful):
    """A row for each move: `move`, `ply`, the game's `margin`, whether it `is_example`, and perhaps `visits`."""

    saved = ("columns",)

    def __init__(self, capacity: int = sys.maxsize) -> None:
        self._capacity = capacity
        self.columns: Columns = {}
        self.restored()

    def restored(self) -> None:
        self.examples = np.flatnonzero(self.columns.get("is_example", []))

    def add(self, records: list[Record], **given: list[Array]) -> None:
        """`given` has further columns, by game. The oldest games make room."""
        if not records:
            return
        plies = [np.arange(len(record.moves), dtype=np.int16) for record in records]
        new = {
            "move": [record.moves for record in records],
            "ply": plies,
            "margin": [np.full(len(record.moves), record.margin, np.float32) for record in records],
            "is_example": [ply >= record.given for ply, record in zip(plies, records, strict=True)],
        } | given
        columns = {
            name: np.concatenate([self.columns[name], *parts] if self.columns else parts) for name, parts in new.items()
        }
        oldest = max(len(columns["ply"]) - self._capacity, 0)
        self.columns = {name: column[oldest - int(columns["ply"][oldest]) :] for name, column in columns.items()}
        self.restored()

    def draw(self, random: np.random.Generator, count: int) -> Array:
        return self.examples[random.integers(len(self.examples), size=count)]

    def show(self, rows: Array, boards: Boards) -> tuple[Array, Array]:
        """Set out the position before each of these moves. Returns the actions, and their players' results."""
        moves = self.columns["move"]
        boards.replay(moves, rows - self.columns["ply"][rows], rows)
        actions, colours = np.divmod(moves[rows].astype(np.int64), 2)
        boards.set("to_play", colours)
        return actions, np.sign(self.columns["margin"][rows]) * (1 - 2 * colours)

    def in_batches(self, rows: Array, game: Game) -> Iterator[tuple[Boards, Array, Array]]:
        """`show` for any number of rows. Each batch takes over the boards of the one before."""
        boards = Boards.new(game, [0] * _BOARDS_AT_ONCE)
        for start in range(0, len(rows), len(boards)):
            shown = boards[: len(rows) - start]
            yield shown, *self.show(rows[start : start + len(boards)], shown)

    def records(self) -> list[Record]:
        starts = np.flatnonzero(self.columns.get("ply", np.ones(0)) == 0)
        games = (np.split(self.columns[name], starts[1:]) for name in ("move", "is_example", "margin") if len(starts))
        return [Record(moves, int((~used).sum()), float(margin[0])) for moves, used, margin in zip(*games, strict=True)]


class Corpus(Stateful):
    """Games to learn from, and others that are only measured on."""

    saved = ("learned", "held_out", "_count")

    def __init__(self, window: int = sys.maxsize) -> None:
        self.learned, self.held_out, self._count = Positions(window), Positions(window // _HELD_OUT_EVERY + 1), 0

    def add(self, records: list[Record]) -> None:
        numbered = list(enumerate(records, self._count + 1))
        self.learned.add([record for number, record in numbered if number % _HELD_OUT_EVERY])
        self.held_out.add([record for number, record in numbered if not number % _HELD_OUT_EVERY])
        self._count += len(records)

    def assessed_rows(self) -> Array:
        return self.held_out.examples[:: len(self.held_out.examples) // _MOST_ASSESSED + 1]
