"""A match between a board-game run and an opponent. Each game is on disk as soon as it ends."""

import json
import math
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rlx.algorithms.board.base import GAMES_AT_ONCE
from rlx.config.schema import MatchOptions
from rlx.core.streams import SEED_LIMIT, stream
from rlx.evaluation.matches import Played, elo_difference, play_match, win_rate
from rlx.games.boards import Boards
from rlx.games.drawing import MOVES_PER_SECOND, picture
from rlx.games.engine import Engine
from rlx.inference.players import GameFiles, board_algorithm, effort_of, player_named
from rlx.inference.policy import Policy
from rlx.inference.video import save_video
from rlx.run.storage.archive import replacing


class Match:
    def __init__(self, policy: Policy, options: MatchOptions) -> None:
        self._policy, self._options, self.game = policy, options, board_algorithm(policy).game
        self.opponent: str = options.opponent or policy.parts.config.env["opponent"]
        self.effort = effort_of(options, board_algorithm(policy).play_simulations)
        self.files = GameFiles(policy.folder, board_algorithm(policy).game, f"{options.player}_vs_{self.opponent}")
        self.games: list[Played] = []

    def play(self, tell: Callable[[Played], None]) -> None:
        policy, options = self._policy, self._options
        seeds = stream(policy.seed, "match").integers(
            SEED_LIMIT, size=options.episodes or policy.parts.evaluator.episodes
        )
        with policy.in_use(), ExitStack() as exits:
            names = {"player": options.player, "opponent": self.opponent}
            player, opponent = (player_named(key, name, policy, options, exits) for key, name in names.items())
            engines = [one for one in (player, opponent) if isinstance(one, Engine)]
            # An engine follows one game, and a clock is fair to one.
            at_once = 1 if engines or options.seconds else min(GAMES_AT_ONCE, 100_000 // self.effort.simulations + 1)
            for played in play_match(self.game, player, opponent, seeds, at_once):
                self.games.append(played)
                sides = [*names.values()][:: 1 - 2 * played.colour]
                folder = self.files.save(played.number, played.record, sides).parent
                with replacing(folder / "match.json") as file:
                    file.write(json.dumps(self.summary(), indent=2).encode() + b"\n")
                tell(played)
                for engine in engines:
                    engine.new_game()

    def summary(self) -> dict[str, Any]:
        """An Elo difference with no bound is None."""
        results = [played.result for played in sorted(self.games, key=lambda played: played.number)]
        rates = win_rate(results)
        elos = [elo if math.isfinite(elo) else None for elo in map(elo_difference, rates)]
        return {
            "seed": self._policy.seed,
            "checkpoint": self._policy.which,
            "step": self._policy.step,
            "player": self._options.player,
            "opponent": self.opponent,
            "simulations": None if self.effort.seconds else self.effort.simulations,
            "seconds": self.effort.seconds,
            "temperature": self._options.temperature,
            **dict(zip(("win_rate", "low", "high", "elo", "elo_low", "elo_high"), (*rates, *elos), strict=True)),
            "results": results,
        }

    def record_video(self) -> Path:
        """The first game to end, as a GIF."""
        moves, board, frames = self.games[0].record.moves, Boards.new(self.game, [0]), []
        for ply in range(len(moves) + 1):
            board.restart(moves[:ply])
            frames.append(picture(board))
        return save_video(self._policy, iter(frames), 1 / MOVES_PER_SECOND)
