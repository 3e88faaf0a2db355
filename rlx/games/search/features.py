"""What the rollout policy sees of a move. Each kind of feature is one small number, which picks a weight."""

import numpy as np

from rlx.core.compiled import compiled, compiled_apart
from rlx.core.types import Array
from rlx.games.board import EDGE, EMPTY, PASS, Board, bit
from rlx.games.go import count_bits, neighbours
from rlx.games.lines import longest_line

# The first two count again, with weights of their own, for a reply: a move beside the last one.
PATTERN, TACTICS, PLACE, DISTANCE, REPLY_PATTERN, REPLY_TACTICS = range(6)
_FAR = 4


def _pattern_classes() -> Array:
    """A number for each ring of 8 points, shared with its rotations and reflections."""
    rings = np.arange(4**8)[:, None] // 4 ** np.arange(8) % 4
    views = [np.roll(rings, turn, axis=1) for turn in range(0, 8, 2)]
    views += [np.roll(view[:, ::-1], 1, axis=1) for view in views]
    return np.unique(np.min([view @ 4 ** np.arange(8) for view in views], axis=0), return_inverse=True)[1].astype("i2")


_CLASSES = _pattern_classes()
WEIGHTS_SHAPE = (6, int(_CLASSES.max()) + 1)


@compiled_apart
def describe(board: Board, point: int) -> tuple[int, int, int]:
    """The pattern, the tactics and the place. None depends on the last move."""
    row, column, colour = board.row_of[point], board.column_of[point], board.to_play
    if board.line:
        made, blocked = longest_line(board, point, colour), longest_line(board, point, 1 - colour)
        return min(made, board.line), min(blocked, board.line), row * board.columns + column
    up, ring = board.columns + 1, 0
    for step in (up + 1, 1, 1 - up, -up, -1 - up, -1, up - 1, up):
        stone = board.stones[point + step]
        ring = 4 * ring + (stone ^ colour if stone < EMPTY else stone)
    row, column = min(row, board.rows - 1 - row, _FAR), min(column, board.columns - 1 - column, _FAR)
    return _CLASSES[ring], _tactics(board, point), min(row, column) * (_FAR + 1) + max(row, column)


@compiled
def _tactics(board: Board, point: int) -> int:
    """What the move captures, rescues from atari and puts in atari, and the liberties that it is left with."""
    captured, rescued, threatened, joined, liberties = 0, 0, 0, 0, 0
    for near in neighbours(board, point):
        if board.stones[near] < EMPTY:
            count, size = board.liberty_count[board.head[near]], min(board.chain_size[board.head[near]], 2)
            if board.stones[near] == board.to_play:
                rescued, joined = max(rescued, size * (count == 1)), max(joined, size)
            else:
                captured, threatened = max(captured, size * (count == 1)), max(threatened, size * (count == 2))
    for word in range(board.words):
        free = np.uint64(0)
        for near in neighbours(board, point):
            if board.stones[near] == board.to_play:
                free |= board.liberties[board.head[near], word]
            elif board.stones[near] == EMPTY and near >> 6 == word:
                free |= bit(near)
        liberties += count_bits(free & ~bit(point) if point >> 6 == word else free)
    safety = joined if liberties < 2 else min(liberties, 3) + 1
    return ((captured * 3 + rescued) * 3 + threatened) * 5 + safety


@compiled
def distance(board: Board, point: int) -> int:
    """From the last move, or 0 after a pass."""
    rows = min(abs(board.row_of[point] - board.row_of[board.last]), _FAR)
    columns = min(abs(board.column_of[point] - board.column_of[board.last]), _FAR)
    return 0 if board.last == PASS else max(rows, columns) * (_FAR + 1) + min(rows, columns)


@compiled
def is_reply(gap: int) -> bool:
    return gap == _FAR + 1 or gap == _FAR + 2


@compiled
def mark_changed(board: Board, has_captured: bool) -> None:
    """Mark, for both colours, every point where the last move may have changed what `describe` says."""
    point, up = board.last, board.columns + 1
    if board.line or has_captured:
        for changed in range(board.points):
            _mark(board, changed)
    elif point != PASS:
        for step in (up + 1, 1, 1 - up, -up, -1 - up, -1, up - 1, up):
            _mark(board, point + step)
        for word in range(board.words):
            free = board.liberties[board.head[point], word]
            for near in neighbours(board, point):
                is_stone = board.stones[near] != EMPTY and board.stones[near] != EDGE
                if is_stone and board.liberty_count[board.head[near]] <= 3:
                    free |= board.liberties[board.head[near], word]
            while free:
                rest = free & (free - np.uint64(1))
                _mark(board, 64 * word + count_bits((free ^ rest) - np.uint64(1)))
                free = rest


@compiled
def _mark(board: Board, point: int) -> None:
    board.marks[0, point], board.marks[1, point] = True, True
