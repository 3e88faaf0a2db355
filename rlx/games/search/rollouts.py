"""Fast games to the end: at random, or by the rollout policy, a softmax that is linear in a move's features.

`factors` are the exponentials of the policy's weights. An array with no rows stands for random play.
"""

import numpy as np

from rlx.core.compiled import compiled, compiled_apart, uniform
from rlx.core.types import Array
from rlx.games.board import PASS, Board
from rlx.games.go import is_own_eye, is_suicide
from rlx.games.rules import is_allowed, play, result_for
from rlx.games.search.features import (
    DISTANCE,
    PATTERN,
    PLACE,
    REPLY_PATTERN,
    REPLY_TACTICS,
    TACTICS,
    describe,
    distance,
    is_reply,
    mark_changed,
)

AT_RANDOM = np.zeros((0, 0), np.float32)
# Rows of `board.odds`. The first two, by colour, hold what is kept between moves; the next two, that for a reply.
_AS_REPLY, NOW = 2, 4
_LARGEST_WEIGHT = 12.0  # So that a product of six factors stays finite.


@compiled_apart
def roll_out(board: Board, factors: Array) -> float:
    """Play to the end. Returns the result for the side that was to move."""
    colour = board.to_play
    mark_changed(board, True)
    while not board.is_over:
        before = board.open_count
        play(board, _likely_move(board, factors) if len(factors) else _random_move(board))
        if len(factors):
            mark_changed(board, board.last != PASS and board.open_count >= before)
    return result_for(board, colour)


@compiled
def _random_move(board: Board) -> int:
    for count in range(board.open_count, 0, -1):
        place = int(uniform(board) * count)
        point, moved = board.open[place], board.open[count - 1]
        if is_allowed(board, point, True):
            return point
        board.open[place], board.open[count - 1] = moved, point
        board.place_in_open[moved], board.place_in_open[point] = place, count - 1
    return PASS


@compiled
def _likely_move(board: Board, factors: Array) -> int:
    total = weigh_moves(board, factors)
    while total > 0:
        mass, chosen = uniform(board) * total, 0
        for place in range(board.open_count):
            if board.odds[NOW, place] > 0:
                mass, chosen = mass - board.odds[NOW, place], place
                if mass < 0:
                    break
        # A ko depends on the whole history, so it is looked for in the chosen move alone.
        if is_allowed(board, board.open[chosen], False):
            return board.open[chosen]
        board.odds[NOW, chosen], total = 0, 0.0
        for place in range(board.open_count):
            total += board.odds[NOW, place]
    return PASS


@compiled_apart
def weigh_moves(board: Board, factors: Array) -> float:
    """Write the odds of each open point, in their order, and return the sum. Only marked points are looked at anew."""
    colour, total = board.to_play, 0.0
    for place in range(board.open_count):
        point = board.open[place]
        if board.marks[colour, point]:
            board.marks[colour, point] = False
            odds, more = 0.0, 0.0
            if board.line or not (is_suicide(board, point) or is_own_eye(board, point)):
                pattern, tactics, where = describe(board, point)
                odds = factors[PATTERN, pattern] * factors[TACTICS, tactics] * factors[PLACE, where]
                more = factors[REPLY_PATTERN, pattern] * factors[REPLY_TACTICS, tactics]
            board.odds[colour, point], board.odds[_AS_REPLY + colour, point] = odds, odds * more
        gap = distance(board, point)
        board.odds[NOW, place] = board.odds[colour + _AS_REPLY * is_reply(gap), point] * factors[DISTANCE, gap]
        total += board.odds[NOW, place]
    return total


@compiled_apart
def roll_out_each(boards: Array, rows: Array, factors: Array, results: Array) -> None:
    for index, row in enumerate(rows):
        results[index] = roll_out(boards[row], factors)


@compiled_apart
def fit_each(boards: Array, rows: Array, actions: Array, factors: Array, lr: float) -> tuple[int, int]:
    """A step of gradient ascent on log π(action) for each board. Returns how many it foresaw, out of how many."""
    predicted, count = 0, 0
    for index, row in enumerate(rows):
        board = boards[row]
        played = board.point_of[actions[index]]
        if played == PASS or not is_allowed(board, played, True):
            continue
        mark_changed(board, True)
        total, likeliest = weigh_moves(board, factors), 0
        for place in range(board.open_count):
            point, odds = board.open[place], board.odds[NOW, place]
            likeliest = place if odds > board.odds[NOW, likeliest] else likeliest
            if odds > 0 and lr > 0:
                _scale_features(board, point, factors, np.exp(lr * ((point == played) - odds / total)))
        predicted, count = predicted + (board.open[likeliest] == played), count + 1
    return predicted, count


@compiled
def _scale_features(board: Board, point: int, factors: Array, change: float) -> None:
    (pattern, tactics, where), gap, most = describe(board, point), distance(board, point), np.exp(_LARGEST_WEIGHT)
    features = (pattern, tactics, where, gap, pattern, tactics)
    for kind in range(len(features) if is_reply(gap) else REPLY_PATTERN):
        factors[kind, features[kind]] = min(max(factors[kind, features[kind]] * change, 1 / most), most)
