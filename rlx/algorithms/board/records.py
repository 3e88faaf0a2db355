"""Where AlphaGo's first games come from: a folder of SGF files, an outside engine, or the built-in search."""

import logging
import zlib
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
from pydantic import BaseModel

from rlx.algorithms.base import Setup
from rlx.algorithms.board.positions import Positions
from rlx.core.errors import UsageError
from rlx.core.parallel import in_parallel
from rlx.core.state import Stateful
from rlx.core.streams import SEED_LIMIT, stream
from rlx.core.types import Count, InputPath, Natural, Positive
from rlx.games.boards import Boards, Player, play_out, random_player
from rlx.games.engine import Engine, engine_command
from rlx.games.game import Game, Record
from rlx.games.search.features import WEIGHTS_SHAPE
from rlx.games.search.rollouts import fit_each
from rlx.games.search.search import Effort, RolloutSearch
from rlx.games.sgf import read_folder, to_sgf

log = logging.getLogger(__name__)

_MOST_SKIPS_SHOWN = 10
_SELF_TEACHING_LR = 0.02


class RecordSettings(BaseModel, extra="forbid", frozen=True):
    folder: InputPath | None
    games: Count
    player: str
    simulations: Count
    random_moves: Natural
    timeout: Positive


class Archive(Stateful):
    """Records from a folder, which all seeds share. A checkpoint notes only that they are the same ones."""

    saved = ("_checksum",)
    games = 0  # To be played.

    def __init__(self, settings: RecordSettings, setup: Setup, game: Game) -> None:
        assert settings.folder
        if not game.is_go:
            raise UsageError(f"algo.records.folder holds games of Go, not of {game.name}. Leave it out.")
        self._folder, (self._records, self._skipped) = settings.folder, read_folder(settings.folder, game)
        if not self._records:
            cause = f" The first of {len(self._skipped)} skipped is {self._skipped[0]}." if self._skipped else ""
            raise UsageError(f"{settings.folder} has no usable .sgf record of {game.name}.{cause}")
        self._checksum = self._found = zlib.crc32(b"".join(record.moves.tobytes() for record in self._records))

    def restored(self) -> None:
        if self._checksum != self._found:
            raise UsageError(f"The records in {self._folder} have changed since the run began. Put them back.")

    def records(self, seed_index: int) -> list[Record]:
        if seed_index == 0 and self._skipped:
            for line in self._skipped[:_MOST_SKIPS_SHOWN]:
                log.warning(f"Skipped {line}.")
            log.warning(f"{len(self._records):,} record(s) read, {len(self._skipped):,} skipped: see skipped.txt.")
        return self._records

    def files(self, seed_index: int) -> dict[str, bytes]:
        lines = "".join(f"{line}\n" for line in self._skipped)
        return {"skipped.txt": lines.encode(errors="backslashreplace")} if lines else {}


class Teacher(Stateful):
    """Plays itself, after a few random moves.

    The built-in search refits its own rollout policy to its moves after each batch.
    """

    saved = ("_made", "_waiting", "_factors")

    def __init__(self, settings: RecordSettings, setup: Setup, game: Game) -> None:
        self._settings, self._setup, self._game, self.games = settings, setup, game, settings.games
        self._command = engine_command(settings.player)
        if self._command is None and settings.player != "search":
            raise UsageError(
                f"algo.records.player={settings.player} is unknown. Choose search, gnugo:LEVEL or gtp:COMMAND."
            )
        self._engines: list[Engine] = []
        self._made = [Positions() for _ in setup.seeds]
        # For each seed, by number: the finished games of a batch that is not whole yet.
        self._waiting: list[dict[str, list[Any]]] = [{} for _ in setup.seeds]
        self._factors = np.ones((len(setup.seeds), *WEIGHTS_SHAPE), np.float32)

    def start_engines(self, exits: ExitStack) -> None:
        if self._command:
            engines = (Engine(self._command, self._game, self._settings.timeout) for _ in range(self._setup.threads))
            self._engines = [exits.enter_context(closing(engine)) for engine in engines]

    def play(self, numbers: range) -> None:
        """These games, for every seed. If an engine fails, those that were finished are not played again."""
        for seed_index, waiting in enumerate(self._waiting):
            missing = [number for number in numbers if str(number) not in waiting]
            (self._by_engines if self._engines else self._by_search)(seed_index, missing)
        for seed_index, made in enumerate(self._made):
            made.add(self._waiting_records(seed_index))
            self._waiting[seed_index] = {}

    def _by_engines(self, seed_index: int, numbers: list[int]) -> None:
        queue = iter(numbers)  # Shared, so that each engine takes the next game when it is free.

        def work(part: slice) -> None:
            (engine,) = self._engines[part]
            for number in queue:
                engine.new_game()
                self._play(seed_index, [number], engine)

        in_parallel(work, len(self._engines), len(self._engines))

    def _by_search(self, seed_index: int, numbers: list[int]) -> None:
        factors = self._factors[seed_index]
        softened = np.sqrt(factors)  # At full strength, the search would only echo the policy that it is teaching.
        search = RolloutSearch(self._game, Effort(self._settings.simulations), self._setup.threads, softened)
        self._play(seed_index, numbers, search)
        (latest := Positions()).add(self._waiting_records(seed_index))
        rows = stream(self._setup.seeds[seed_index], "records", numbers[0], 1).permutation(latest.examples)
        for boards, actions, _ in latest.in_batches(rows, self._game):
            fit_each(boards.array, boards.rows, actions, factors, _SELF_TEACHING_LR)

    def _play(self, seed_index: int, numbers: list[int], player: Player) -> None:
        starts = [int(stream(self._setup.seeds[seed_index], "records", n).integers(SEED_LIMIT)) for n in numbers]
        boards = Boards.new(self._game, starts)
        lengths = (boards.uniform() * (self._settings.random_moves + 1)).astype(int)
        while len(opening := boards[(boards.get("ply") < lengths) & ~boards.is_over]):
            opening.play(random_player(opening))
        given = boards.get("ply").tolist()
        play_out(boards, player)
        for number, count, record in zip(numbers, given, boards.records(), strict=True):
            self._waiting[seed_index][str(number)] = [record.moves.tolist(), count, record.margin]

    def _waiting_records(self, seed_index: int) -> list[Record]:
        waiting = sorted(self._waiting[seed_index].items(), key=lambda item: int(item[0]))
        return [Record(np.array(moves, np.int16), given, margin) for _, (moves, given, margin) in waiting]

    def records(self, seed_index: int) -> list[Record]:
        return self._made[seed_index].records() + self._waiting_records(seed_index)

    def files(self, seed_index: int) -> dict[str, bytes]:
        name, records = self._settings.player, self.records(seed_index) if self._game.is_go else []
        return (
            {"records.sgf": b"".join(to_sgf(record, self._game, name, name) for record in records)} if records else {}
        )
