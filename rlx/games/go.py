"""Go: captures, no suicide, positional superko and area scoring."""

from typing import Any

import numpy as np

from rlx.core.compiled import compiled, compiled_apart
from rlx.games.board import BLACK, EDGE, EMPTY, POINTS, WHITE, Board, bit, lift_stone

# A position's hash is the XOR of its stones' keys (Zobrist, 1970).
_KEYS = np.random.default_rng(0).integers(2**64, size=(POINTS, 2), dtype=np.uint64)


@compiled
def neighbours(board: Board, point: int) -> tuple[int, int, int, int]:
    return point - 1, point + 1, point - board.columns - 1, point + board.columns + 1


@compiled
def diagonals(board: Board, point: int) -> tuple[int, int, int, int]:
    return point - board.columns - 2, point - board.columns, point + board.columns, point + board.columns + 2


@compiled
def count_bits(word: Any) -> int:
    count = 0
    while word:  # The compiler knows this loop, and makes it one instruction.
        word &= word - np.uint64(1)
        count += 1
    return count


@compiled_apart
def settle_stone(board: Board, point: int) -> None:
    """Join a new stone to its chains, and take off those that it captures."""
    colour = board.stones[point]
    board.hashes[board.ply] ^= _KEYS[point, colour]
    board.head[point], board.next_stone[point], board.chain_size[point] = point, point, 1
    board.liberty_count[point] = 0
    for word in range(board.words):
        board.liberties[point, word] = 0
    for near in neighbours(board, point):
        if board.stones[near] == EMPTY:
            _set_liberty(board, point, near, True)
        elif board.stones[near] != EDGE:
            _set_liberty(board, board.head[near], point, False)
    for near in neighbours(board, point):
        if board.stones[near] == colour and board.head[near] != board.head[point]:
            _join(board, board.head[near], board.head[point])
    for near in neighbours(board, point):
        if board.stones[near] == 1 - colour and board.liberty_count[board.head[near]] == 0:
            _capture(board, board.head[near])


@compiled
def _set_liberty(board: Board, head: int, point: int, is_liberty: bool) -> None:
    if (board.liberties[head, point >> 6] & bit(point) != 0) != is_liberty:
        board.liberties[head, point >> 6] ^= bit(point)
        board.liberty_count[head] += 1 if is_liberty else -1


@compiled_apart
def _join(board: Board, head: int, other: int) -> None:
    if board.chain_size[head] < board.chain_size[other]:
        head, other = other, head
    stone = other
    for _ in range(board.chain_size[other]):
        board.head[stone] = head
        stone = board.next_stone[stone]
    board.next_stone[head], board.next_stone[other] = board.next_stone[other], board.next_stone[head]
    board.chain_size[head] += board.chain_size[other]
    board.liberty_count[head] = 0
    for word in range(board.words):
        board.liberties[head, word] |= board.liberties[other, word]
        board.liberty_count[head] += count_bits(board.liberties[head, word])


@compiled_apart
def _capture(board: Board, head: int) -> None:
    colour, stone = board.stones[head], head
    for _ in range(board.chain_size[head]):
        lift_stone(board, stone)
        board.hashes[board.ply] ^= _KEYS[stone, colour]
        board.was_captured[stone] = True
        for near in neighbours(board, stone):
            if board.stones[near] == 1 - colour:
                _set_liberty(board, board.head[near], stone, True)
        stone = board.next_stone[stone]


@compiled
def is_suicide(board: Board, point: int) -> bool:
    for near in neighbours(board, point):
        stone = board.stones[near]
        if stone == EMPTY:
            return False
        # A friend with a liberty to spare, or an enemy with none.
        if stone != EDGE and (stone == board.to_play) == (board.liberty_count[board.head[near]] > 1):
            return False
    return True


@compiled_apart
def repeats_position(board: Board, point: int) -> bool:
    if not board.was_captured[point]:
        return False  # No earlier position has a stone here.
    after, enemy, around = (
        board.hashes[board.ply] ^ _KEYS[point, board.to_play],
        1 - board.to_play,
        neighbours(board, point),
    )
    for side in range(4):
        stone = board.head[around[side]]
        is_captured = board.stones[around[side]] == enemy and board.liberty_count[stone] == 1
        for earlier in range(side):
            is_captured &= board.stones[around[earlier]] != enemy or board.head[around[earlier]] != stone
        for _ in range(board.chain_size[stone] if is_captured else 0):
            after ^= _KEYS[stone, enemy]
            stone = board.next_stone[stone]
    repeats = False
    for ply in range(board.ply):
        repeats |= board.hashes[ply] == after
    return repeats


@compiled
def is_own_eye(board: Board, point: int) -> bool:
    """Surrounded by the mover's stones, with too few enemies on its diagonals to cut those apart."""
    for near in neighbours(board, point):
        if board.stones[near] != board.to_play and board.stones[near] != EDGE:
            return False
    enemies, is_at_edge = 0, False
    for corner in diagonals(board, point):
        enemies += board.stones[corner] == 1 - board.to_play
        is_at_edge |= board.stones[corner] == EDGE
    return enemies + is_at_edge < 2


@compiled_apart
def area_margin(board: Board) -> float:
    """Black's stones and the empty points that reach them alone, less White's and komi. Every stone is alive."""
    for point in range(board.points):
        board.marks[0, point] = 1 << board.stones[point] if board.stones[point] < EMPTY else 0
    is_spreading = True
    while is_spreading:
        is_spreading = False
        for place in range(board.open_count):
            point = board.open[place]
            before = board.marks[0, point]
            for near in neighbours(board, point):
                board.marks[0, point] |= board.marks[0, near]
            is_spreading |= board.marks[0, point] != before
    area = 0
    for point in range(board.points):
        area += (board.marks[0, point] == 1 << BLACK) - (board.marks[0, point] == 1 << WHITE)
    return area - board.komi
