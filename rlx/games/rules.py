"""The rules of whichever game a board holds: for one board, and then for chosen rows of an array of them."""

import numpy as np

from rlx.core.compiled import compiled, compiled_apart, uniform
from rlx.core.types import Array
from rlx.games.board import BLACK, EMPTY, HISTORY, PASS, WHITE, Board, bit, copy_board, put_stone
from rlx.games.go import area_margin, is_own_eye, is_suicide, repeats_position, settle_stone
from rlx.games.lines import judge_stone, longest_line

RESIGN = -1  # As an action.


@compiled_apart
def play(board: Board, point: int) -> None:
    """The move must be legal. Go may go on after two passes, as it does when players dispute a group."""
    colour, before = board.to_play, board.ply
    board.moves[before] = 2 * board.action_of[point] + colour
    board.ply, board.to_play, board.last = before + 1, 1 - colour, point
    board.hashes[before + 1] = board.hashes[before]
    for word in range(board.words):
        board.occupied[board.ply % HISTORY, BLACK, word] = board.occupied[before % HISTORY, BLACK, word]
        board.occupied[board.ply % HISTORY, WHITE, word] = board.occupied[before % HISTORY, WHITE, word]
    board.passes = board.passes + 1 if point == PASS else 0
    if point != PASS:
        put_stone(board, point, colour)
    if board.line:
        judge_stone(board, point)
        return
    if point != PASS:
        settle_stone(board, point)
    board.is_over = board.passes >= 2 or board.ply >= board.most_moves
    if board.is_over:
        board.margin = area_margin(board)


@compiled_apart
def is_allowed(board: Board, point: int, spares_eyes: bool) -> bool:
    """Whether the move is legal and, with `spares_eyes`, also sensible: it fills no eye of the mover's own."""
    if point == PASS:
        return True
    if board.stones[point] != EMPTY:
        return False
    if board.line:
        return True
    return not (
        is_suicide(board, point) or (spares_eyes and is_own_eye(board, point)) or repeats_position(board, point)
    )


@compiled_apart
def wins_at_once(board: Board, point: int) -> bool:
    if board.line:
        return longest_line(board, point, board.to_play) >= board.line
    return point == PASS and board.passes > 0 and area_margin(board) * (1 - 2 * board.to_play) > 0


@compiled
def can_win_at_once(board: Board) -> bool:
    if not board.line:
        return wins_at_once(board, PASS)
    can_win = False
    for place in range(board.open_count):
        can_win |= wins_at_once(board, board.open[place])
    return can_win


@compiled
def result_for(board: Board, colour: int) -> float:
    return np.sign(board.margin) * (1 - 2 * colour)


@compiled_apart
def play_each(boards: Array, rows: Array, actions: Array) -> None:
    for index, row in enumerate(rows):
        board = boards[row]
        if actions[index] == RESIGN:
            board.is_over, board.margin = True, np.inf if board.to_play == WHITE else -np.inf
        else:
            play(board, board.point_of[actions[index]])


@compiled_apart
def replay_each(
    boards: Array, rows: Array, start: Array, moves: Array, begins: Array, ends: Array, checks: bool
) -> int:
    """Play a stretch of `moves` from the start. Returns where in `moves` it met an illegal one, or -1."""
    for index, row in enumerate(rows):
        board = boards[row]
        copy_board(start[0], board)
        for place in range(begins[index], ends[index]):
            point, board.to_play = board.point_of[moves[place] >> 1], moves[place] & 1
            if checks and not (board.ply < board.most_moves and is_allowed(board, point, False)):
                return place
            play(board, point)
    return -1


@compiled_apart
def mark_allowed(boards: Array, rows: Array, spares_eyes: bool, allowed: Array) -> None:
    for index, row in enumerate(rows):
        for action in range(allowed.shape[1]):
            allowed[index, action] = is_allowed(boards[row], boards[row].point_of[action], spares_eyes)


@compiled_apart
def write_planes(boards: Array, rows: Array, points: Array, planes: Array) -> None:
    """The mover's stones and the opponent's, now and in earlier positions; then 1 if Black is to move."""
    for index, row in enumerate(rows):
        board, last = boards[row], planes.shape[1] - 1
        for plane in range(last):
            time, colour = (board.ply - plane // 2) % HISTORY, board.to_play ^ (plane & 1)
            for cell, point in enumerate(points[index]):
                planes[index, plane, cell] = board.occupied[time, colour, point >> 6] & bit(point) != 0
        for cell in range(planes.shape[2]):
            planes[index, last, cell] = board.to_play == BLACK


@compiled_apart
def draw_each(boards: Array, rows: Array, numbers: Array) -> None:
    for index, row in enumerate(rows):
        numbers[index] = uniform(boards[row])


@compiled_apart
def score_each(boards: Array, rows: Array, margins: Array) -> None:
    for index, row in enumerate(rows):
        margins[index] = area_margin(boards[row])
