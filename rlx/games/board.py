"""One position of any of the games, as a record that compiled code changes in place.

A cell is a square of the board, counted along rows from the bottom left. A point is the same square in a
grid with a border, where a neighbour is a fixed step away. A move is written as 2 × action + colour.
"""

from typing import Any

import numpy as np

from rlx.core.compiled import compiled

Board = Any  # One record of `BOARD`.

BLACK, WHITE, EMPTY, EDGE = range(4)
PASS = 0  # As a point. It lies on the border.
LARGEST_SIDE = 19
POINTS = (LARGEST_SIDE + 2) * (LARGEST_SIDE + 1) + 1
WORDS = -(-POINTS // 64)  # In a set of points, which has a bit for each.
MOVES_PER_CELL = 3  # A game of Go that lasts this long is scored as it stands.
HISTORY = 8
_MOVES = MOVES_PER_CELL * LARGEST_SIDE**2 + 1

BOARD = np.dtype(
    [
        # These are the same throughout a game, so `copy_board` leaves them.
        *((name, np.int64) for name in ("line", "has_gravity", "rows", "columns", "points", "words", "most_moves")),
        *((name, np.int16, POINTS) for name in ("action_of", "row_of", "column_of")),
        # These change.
        *((name, np.int64) for name in ("to_play", "ply", "passes", "last", "is_over", "open_count")),
        ("komi", np.float64),
        ("margin", np.float64),  # By which Black has won, once the game is over.
        ("random", np.uint64),  # All chance in a game comes from here, so its seed repeats it.
        ("stones", np.int8, POINTS),
        ("point_of", np.int16, POINTS),  # By action.
        ("open", np.int16, POINTS),  # The points where a stone could go.
        ("place_in_open", np.int16, POINTS),
        ("occupied", np.uint64, (HISTORY, 2, WORDS)),  # By ply, in a ring, and by colour.
        ("moves", np.int16, _MOVES),
        # Go alone. A chain is a ring of stones, and its counts are kept at one of them, its head.
        *((name, np.int16, POINTS) for name in ("head", "next_stone", "chain_size", "liberty_count")),
        ("liberties", np.uint64, (POINTS, WORDS)),
        ("was_captured", np.int8, POINTS),
        ("hashes", np.uint64, _MOVES),  # By ply.
        # Room to work in.
        ("marks", np.int8, (2, POINTS)),
        ("odds", np.float32, (5, POINTS)),
    ],
    align=True,
)


@compiled
def bit(point: int) -> Any:
    return np.uint64(1) << np.uint64(point & 63)


@compiled
def open_point(board: Board, point: int) -> None:
    board.open[board.open_count] = point
    board.place_in_open[point] = board.open_count
    board.open_count += 1


@compiled
def put_stone(board: Board, point: int, colour: int) -> None:
    board.stones[point] = colour
    board.occupied[board.ply % HISTORY, colour, point >> 6] |= bit(point)
    board.open_count -= 1
    place, moved = board.place_in_open[point], board.open[board.open_count]
    board.open[place] = moved
    board.place_in_open[moved] = place


@compiled
def lift_stone(board: Board, point: int) -> None:
    board.occupied[board.ply % HISTORY, board.stones[point], point >> 6] &= ~bit(point)
    board.stones[point] = EMPTY
    open_point(board, point)


@compiled
def copy_board(source: Board, copy: Board) -> None:
    """Between boards of one game. The copy keeps its own random stream."""
    copy.to_play, copy.ply, copy.passes, copy.last = source.to_play, source.ply, source.passes, source.last
    copy.is_over, copy.open_count = source.is_over, source.open_count
    copy.komi, copy.margin = source.komi, source.margin
    for point in range(source.points):
        copy.stones[point], copy.point_of[point] = source.stones[point], source.point_of[point]
        copy.open[point], copy.place_in_open[point] = source.open[point], source.place_in_open[point]
    for word in range(source.words):
        for time in range(HISTORY):
            copy.occupied[time, BLACK, word] = source.occupied[time, BLACK, word]
            copy.occupied[time, WHITE, word] = source.occupied[time, WHITE, word]
    for ply in range(source.ply + 1):
        copy.moves[ply], copy.hashes[ply] = source.moves[ply], source.hashes[ply]
    if not source.line:
        for point in range(source.points):
            copy.head[point], copy.next_stone[point] = source.head[point], source.next_stone[point]
            copy.chain_size[point], copy.liberty_count[point] = source.chain_size[point], source.liberty_count[point]
            copy.was_captured[point] = source.was_captured[point]
            for word in range(source.words):
                copy.liberties[point, word] = source.liberties[point, word]
