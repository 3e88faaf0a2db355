"""A trained player as an engine for Go programs: version 2 of the Go Text Protocol."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib import metadata

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.games.boards import NO_MOVES, Boards, IllegalMove
from rlx.games.drawing import diagram
from rlx.games.game import Game, Record
from rlx.games.search.search import Search

_COLOURS = {"b": 0, "black": 0, "w": 1, "white": 1}
_COMMANDS = (
    *("protocol_version", "name", "version", "known_command", "list_commands", "quit", "boardsize", "clear_board"),
    *("komi", "set_free_handicap", "play", "genmove", "undo", "showboard", "final_score"),
)


class GtpSession:
    """Each command is the method of its name.

    A program may end its engine at any moment, so `keep` is given the game's number, record and komi after every
    move. That is only once the engine has moved in it, since programs also send positions just to look at.
    """

    def __init__(self, game: Game, search: Search, seed: int, keep: Callable[[int, Record, float], None]) -> None:
        self._game, self._search, self._keep = game, search, keep
        self._board, self._komi, self._given = Boards.new(game, [seed]), game.komi, 0
        self._games_played, self._has_moved, self._is_open = 0, False, True

    def serve(self, lines: Iterable[str]) -> Iterator[str]:
        """The answer to each command."""
        for line in lines:
            if words := re.sub(r"[\x00-\x08\x0a-\x1f\x7f]", "", line).partition("#")[0].split():
                number = words.pop(0) if words[0].isascii() and words[0].isdecimal() else ""
                try:
                    yield f"={number} {self._run(*words)}\n\n"
                except UsageError as error:
                    yield f"?{number} {error}\n\n"
            if not self._is_open:
                return

    def _run(self, name: str = "", *arguments: str) -> str:
        if name not in _COMMANDS:
            raise UsageError("unknown command")
        signature = inspect.signature(command := getattr(self, name))
        try:
            signature.bind(*arguments)
        except TypeError:
            raise UsageError(f"syntax error: {name} takes {' and '.join(signature.parameters) or 'nothing'}") from None
        answer = command(*arguments) or ""
        if self._has_moved and name in ("play", "genmove"):
            self._keep(self._games_played, self._board.records()[0]._replace(given=self._given), self._komi)
        return answer

    def protocol_version(self) -> str:
        return "2"

    def name(self) -> str:
        return "rlx"

    def version(self) -> str:
        return metadata.version("rlx")

    def known_command(self, name: str) -> str:
        return str(name in _COMMANDS).lower()

    def list_commands(self) -> str:
        return "\n".join(_COMMANDS)

    def quit(self) -> None:
        self._is_open = False

    def boardsize(self, size: str) -> None:
        if _number(size) != self._game.rows:
            raise UsageError("unacceptable size")
        self.clear_board()

    def clear_board(self) -> None:
        self._games_played += self._has_moved
        self._given, self._has_moved = 0, False
        self._restart(NO_MOVES)

    def komi(self, points: str) -> None:
        self._komi = _number(points)
        self._restart(self._board.records()[0].moves)

    def set_free_handicap(self, *vertices: str) -> None:
        if self._board.get("ply")[0]:
            raise UsageError("board not empty")
        actions = [self._action(vertex) for vertex in vertices]
        if not 2 <= len(set(actions)) == len(actions) < self._game.cells or self._game.cells in actions:
            raise UsageError("bad vertex list")
        self._given = len(actions)
        self._restart(2 * np.array(actions))

    def play(self, colour: str, vertex: str) -> None:
        action = self._action(vertex)
        self._give_turn(colour)
        try:
            self._board.check([action])
        except IllegalMove:
            raise UsageError("illegal move") from None
        self._board.play([action])

    def genmove(self, colour: str) -> str:
        self._give_turn(colour)
        if self._board.get("ply")[0] >= self._game.most_moves:
            return "pass"
        self._board.play(actions := self._search(self._board))
        self._has_moved = True
        return self._game.move_names[actions[0]]

    def undo(self) -> None:
        moves = self._board.records()[0].moves
        if len(moves) <= self._given:
            raise UsageError("cannot undo")
        self._restart(moves[:-1])

    def showboard(self) -> str:
        return "\n" + diagram(self._board)

    def final_score(self) -> str:
        return self._game.outcome(self._board.area_margins()[0])

    def _restart(self, moves: Array) -> None:
        self._board.restart(moves)
        self._board.set("komi", self._komi)
        self._board.set("margin", self._board.area_margins())

    def _give_turn(self, colour: str) -> None:
        if colour.lower() not in _COLOURS:
            raise UsageError(f"syntax error: {colour!r} is not a colour")
        self._board.set("to_play", _COLOURS[colour.lower()])

    def _action(self, vertex: str) -> int:
        try:
            return self._game.action_named(vertex)
        except UsageError as error:
            raise UsageError(f"syntax error: {error}") from None


def _number(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise UsageError(f"syntax error: {text!r} is not a number")
