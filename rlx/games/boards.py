"""Many games in progress, as Python sees them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.games.board import EMPTY, Board
from rlx.games.game import Game, Record
from rlx.games.go import is_suicide
from rlx.games.rules import RESIGN, draw_each, mark_allowed, play_each, replay_each, score_each, write_planes

NO_MOVES = np.zeros(0, np.int16)


class IllegalMove(UsageError):
    pass


@dataclass(frozen=True)
class Boards:
    """Some `rows` of an array of boards. Indexing chooses among them, and copies none."""

    game: Game
    array: Array
    rows: Array

    @classmethod
    def new(cls, game: Game, seeds: Array | list[int]) -> Self:
        boards = cls(game, game.start.repeat(len(seeds)), np.arange(len(seeds)))
        boards.set("random", seeds)
        return boards

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | list[int] | slice) -> Self:
        return type(self)(self.game, self.array, self.rows[chosen])

    def get(self, field: str) -> Array:
        return self.array[field][self.rows]

    def set(self, field: str, values: object) -> None:
        self.array[field][self.rows] = values

    @property
    def is_over(self) -> Array:
        return self.get("is_over") > 0

    @property
    def stones(self) -> Array:
        """Shaped [boards, rows, columns], with the bottom row first."""
        return self.get("stones")[:, self.game.points].reshape(-1, self.game.rows, self.game.columns)

    def results_for(self, colours: Array | int) -> Array:
        """1, 0 or −1, for games that are over."""
        return np.sign(self.get("margin")) * (1 - 2 * colours)

    def area_margins(self) -> Array:
        """Go's score, were the game to end now."""
        score_each(self.array, self.rows, margins := np.empty(len(self)))
        return margins

    def legal(self, *, spares_eyes: bool = False) -> Array:
        mark_allowed(self.array, self.rows, spares_eyes, allowed := np.empty((len(self), self.game.actions), bool))
        return allowed

    def sensible(self) -> Array:
        """The moves that rlx's players choose among: the legal ones that fill no eye of their own."""
        return self.legal(spares_eyes=True)

    def planes(self, symmetry: Array | None = None) -> Array:
        """A network's input, of each board as it stands or turned by its `symmetry`."""
        game = self.game
        points = game.points[game.symmetries][np.zeros(len(self), np.int64) if symmetry is None else symmetry]
        planes = np.empty((len(self), *game.planes_shape), np.uint8)
        write_planes(self.array, self.rows, points, planes.reshape(*planes.shape[:2], game.cells))
        return planes

    def uniform(self) -> Array:
        """A number in [0, 1) from each game's own stream."""
        draw_each(self.array, self.rows, numbers := np.empty(len(self)))
        return numbers

    def sample(self, odds: Array) -> Array:
        """An action for each game, in proportion to its row of `odds`."""
        sums = odds.cumsum(axis=1, dtype=float)
        return (sums > self.uniform()[:, None] * sums[:, -1:]).argmax(axis=1)

    def play(self, actions: Array | list[int]) -> None:
        """Each must be legal, or `RESIGN`."""
        play_each(self.array, self.rows, np.array(actions, np.int64))

    def check(self, actions: Array | list[int]) -> None:
        for row, action, legal in zip(self.rows, actions, self.legal(), strict=True):
            if action != RESIGN and not (legal[action] and self.array[row]["ply"] < self.game.most_moves):
                raise self._illegal(self.array[row], action)

    def replay(self, moves: Array, begins: Array, ends: Array) -> None:
        """Start each game again, and play its stretch of `moves`, which are known to be legal."""
        replay_each(self.array, self.rows, self.game.start, moves, begins, ends, False)

    def restart(self, moves: Array = NO_MOVES) -> None:
        """Start each game again, and play these moves, which are checked."""
        begins, ends = np.zeros(len(self), np.int64), np.full(len(self), len(moves))
        if (
            ply := replay_each(self.array, self.rows, self.game.start, moves.astype(np.int16), begins, ends, True)
        ) >= 0:
            raise self._illegal(self.array[self.rows[0]], moves[ply] >> 1)

    def records(self) -> list[Record]:
        boards = (self.array[row] for row in self.rows)
        return [
            Record(b["moves"][: b["ply"]].copy(), 0, float(b["margin"]) if b["is_over"] else np.nan) for b in boards
        ]

    def _illegal(self, board: Board, action: int) -> IllegalMove:
        point = int(board["point_of"][action])
        if board["ply"] >= self.game.most_moves:
            reason = f"a game ends after {self.game.most_moves} moves"
        elif board["stones"][point] != EMPTY:
            reason = "the column is full" if self.game.has_gravity else "there is a stone there"
        else:
            reason = "it is suicide" if is_suicide(board, point) else "it repeats an earlier position (ko)"
        return IllegalMove(f"{self.game.sides[board['to_play']]} {self.game.move_names[action]} is illegal: {reason}.")


Player = Callable[[Boards], Array]  # An action for each board.


def play_turn(boards: Boards, player: Player, opponent: Player, colours: Array) -> None:
    """One move in each unfinished game. `colours` are the player's."""
    is_live, is_players = ~boards.is_over, boards.get("to_play") == colours
    for mover, turn in ((player, boards[is_live & is_players]), (opponent, boards[is_live & ~is_players])):
        if len(turn):
            turn.play(mover(turn))


def play_out(boards: Boards, player: Player) -> None:
    """To the end, with one player on both sides."""
    while len(boards := boards[~boards.is_over]):
        boards.play(player(boards))


def random_player(boards: Boards) -> Array:
    """It passes only when it has no other sensible move."""
    odds = boards.sensible()
    odds[:, boards.game.cells :] = ~odds[:, : boards.game.cells].any(axis=1, keepdims=True)
    return boards.sample(odds)
