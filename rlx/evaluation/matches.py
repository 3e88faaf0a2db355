"""Games between two players, with colours alternating, and what their results say."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rlx.core.types import Array
from rlx.games.boards import Boards, Player, play_turn
from rlx.games.game import Game, Record

_Z = 1.959964  # For 95%.


class Played(NamedTuple):
    number: int  # The player is Black in the even ones.
    record: Record

    @property
    def colour(self) -> int:
        return self.number % 2

    @property
    def result(self) -> float:
        return float(np.sign(self.record.margin)) * (1 - 2 * self.colour)


def play_match(game: Game, player: Player, opponent: Player, seeds: Array, at_once: int) -> Iterator[Played]:
    """A game for each seed, each given as soon as it ends."""
    for start in range(0, len(seeds), at_once):
        boards = Boards.new(game, seeds[start : start + at_once])
        while len(boards):
            play_turn(boards, player, opponent, (start + boards.rows) % 2)
            ended, boards = boards[boards.is_over], boards[~boards.is_over]
            yield from map(Played, (start + ended.rows).tolist(), ended.records(), strict=True)


def win_rate(results: list[float]) -> tuple[float, float, float]:
    """A draw is half a win. With it comes Wilson's 95% interval, which holds at 0 and 1 too."""
    count = len(results)
    rate, pull = (sum(results) / count + 1) / 2, _Z**2 / count
    centre, spread = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return rate, (centre - spread) / (1 + pull) if rate > 0 else 0, (centre + spread) / (1 + pull) if rate < 1 else 1


def elo_difference(rate: float) -> float:
    return 400 * math.log10(rate / (1 - rate)) if 0 < rate < 1 else math.copysign(math.inf, rate - 0.5)
