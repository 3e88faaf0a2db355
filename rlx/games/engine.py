"""Another Go program as a player, spoken to in the Go Text Protocol."""

import os
import queue
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np

from rlx.core.errors import Halted, UsageError
from rlx.core.streams import SEED_LIMIT
from rlx.core.types import Array
from rlx.games.boards import NO_MOVES, Boards
from rlx.games.game import Game
from rlx.games.rules import RESIGN

_GNU_GO_RULES = "--mode gtp --chinese-rules --capture-all-dead --positional-superko --never-resign"
_DEBIAN_GAMES = "/usr/games"  # Not on every user's PATH.
_DRIVE = re.compile(r"\b[A-Za-z]:\\")
_LONGEST_ANSWER = 1 << 20


def engine_command(name: str) -> list[str] | None:
    """What to run for `gnugo`, `gnugo:LEVEL` or `gtp:COMMAND`. Any other name gives None."""
    kind, _, detail = name.partition(":")
    if kind == "gnugo" and (detail or "10").isdecimal():
        return ["gnugo", *_GNU_GO_RULES.split(), "--level", detail or "10"]
    if kind != "gtp":
        return None
    words = shlex.shlex(detail, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32" or _DRIVE.search(detail):
        words.escape = ""  # A backslash separates the folders of a Windows path.
    try:
        return list(words) or None
    except ValueError as error:
        raise UsageError(f"Cannot read the command in {name}: {error}.") from error


class Engine:
    """It follows one game at a time, and catches up with whichever board it is shown."""

    def __init__(self, command: list[str], game: Game, timeout: float) -> None:
        self._name, self._game, self._timeout = command[0], game, timeout
        if not game.is_go:
            raise UsageError(f"{self._name} is a Go engine, and cannot play {game.name}.")
        program = shutil.which(command[0], path=os.pathsep.join([*os.get_exec_path(), _DEBIAN_GAMES]))
        if program is None:
            raise UsageError(f"The engine {self._name} was not found. Install it, or give its path as gtp:PATH.")
        try:
            # In a session of its own, it is spared the Ctrl-C that asks rlx to save and stop.
            self._process = subprocess.Popen(
                [program, *command[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise UsageError(f"The engine {self._name} cannot start: {error.strerror}.") from error
        self._output: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()
        self._known: Array | None = None  # The moves on its board.
        try:
            self._takes_seed = self.ask("known_command set_random_seed") == "true"
            self.ask(f"boardsize {game.rows}")
        except BaseException:
            self.close()
            raise

    def __call__(self, boards: Boards) -> Array:
        return np.array([self._move(boards[[index]]) for index in range(len(boards))])

    def new_game(self) -> None:
        self._known = None

    def show(self, board: Boards) -> None:
        moves = board.records()[0].moves
        if self._known is None or not np.array_equal(moves[: len(self._known)], self._known):
            self.ask("clear_board")
            self.ask(f"komi {self._game.komi}")
            if self._takes_seed:
                self.ask(f"set_random_seed {1 + int(board.uniform()[0] * (SEED_LIMIT - 1))}")
            self._known = NO_MOVES
        for move in moves[len(self._known) :]:
            self.ask(f"play {'bw'[move & 1]} {self._game.move_names[move >> 1]}")
        self._known = moves

    def _move(self, board: Boards) -> int:
        self.show(board)
        colour = int(board.get("to_play")[0])
        answer = self.ask(f"genmove {'bw'[colour]}")
        if answer.lower() == "resign":
            return RESIGN
        try:
            board.check([action := self._game.action_named(answer)])
        except UsageError as error:
            raise Halted(f"The engine {self._name} chose a bad move. {error}") from error
        self._known = np.append(board.records()[0].moves, 2 * action + colour)
        return action

    def ask(self, command: str) -> str:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # Its output has then ended too.
            self._process.stdin.write(f"{command}\n".encode())
        answer, deadline = b"", time.monotonic() + self._timeout
        while b"\n\n" not in answer:
            try:
                piece = self._output.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                raise Halted(f"The engine {self._name} did not answer `{command}` in {self._timeout:g} s.") from None
            if not piece:
                raise Halted(f"The engine {self._name} ended before it answered `{command}`.")
            answer = (answer + piece.replace(b"\r", b"")).lstrip()
            if answer[:1] not in b"=?" or len(answer) > _LONGEST_ANSWER:
                raise Halted(
                    f"The engine {self._name} does not speak GTP: it answered `{command}` with {answer[:60]!r}."
                )
        text = answer[1:].decode(errors="replace").strip()
        if answer.startswith(b"?"):
            raise Halted(f"The engine {self._name} refused `{command}`: {text}")
        return text

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while piece := output.read(4096):
                self._output.put(piece)
        self._output.put(b"")

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._process.kill()
        self._process.wait()
