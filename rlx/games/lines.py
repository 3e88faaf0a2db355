"""Games that are won by a line of stones: tic-tac-toe and, where stones fall, Connect Four."""

from rlx.core.compiled import compiled
from rlx.games.board import BLACK, EMPTY, Board, open_point


@compiled
def longest_line(board: Board, point: int, colour: int) -> int:
    """Through this point, if it held a stone of this colour."""
    longest = 0
    for step in (1, board.columns, board.columns + 1, board.columns + 2):
        ahead, behind = 1, 1
        while board.stones[point + ahead * step] == colour:
            ahead += 1
        while board.stones[point - behind * step] == colour:
            behind += 1
        longest = max(longest, ahead + behind - 1)
    return longest


@compiled
def judge_stone(board: Board, point: int) -> None:
    """End the game if a new stone wins it or fills the board."""
    colour, above = board.stones[point], point + board.columns + 1
    if board.has_gravity and board.stones[above] == EMPTY:
        board.point_of[board.action_of[point]] = above
        open_point(board, above)
    if longest_line(board, point, colour) >= board.line:
        board.is_over, board.margin = True, 1.0 if colour == BLACK else -1.0
    elif board.open_count == 0:
        board.is_over = True
