"""A board as text, and as a picture."""

from PIL import Image, ImageDraw

from rlx.games.board import EMPTY, PASS
from rlx.games.boards import Boards

MOVES_PER_SECOND = 2  # In a video.
_PIXELS = 360
_WOOD, _FRAME, _LAST = "#dcb35c", "#2456a6", "#2aa876"


def diagram(board: Boards) -> str:
    """X moves first. The latest stone stands in brackets."""
    game, last = board.game, _last_stone(board)
    lines = ["   " + " ".join(game.column_names)]
    for row, stones in reversed(list(enumerate(board.stones[0]))):
        marks = list(" " + "".join("XO."[stone] + " " for stone in stones))
        if last and last[0] == row:
            marks[2 * last[1]], marks[2 * last[1] + 2] = "()"
        lines.append(f"{'' if game.has_gravity else row + 1:>2}{''.join(marks)}".rstrip())
    return "\n".join(lines)


def picture(board: Boards) -> Image.Image:
    game, last = board.game, _last_stone(board)
    side = _PIXELS // game.columns
    image = Image.new("RGB", (side * game.columns, side * game.rows), _WOOD if game.is_go else _FRAME)
    draw, fills = ImageDraw.Draw(image), ("black", "white") if game.is_go else ("#d9412f", "#f2c230", "white")
    xs = [side * (column + 0.5) for column in range(game.columns)]
    ys = [side * (game.rows - row - 0.5) for row in range(game.rows)]
    if game.is_go:
        for x, y in zip(xs, ys, strict=True):
            draw.line([(x, ys[0]), (x, ys[-1])], "black")
            draw.line([(xs[0], y), (xs[-1], y)], "black")
    for row, stones in enumerate(board.stones[0]):
        for column, stone in enumerate(stones):
            if stone != EMPTY or not game.is_go:
                draw.circle((xs[column], ys[row]), side * 0.45, fills[stone], "black")
    if last:
        draw.circle((xs[last[1]], ys[last[0]]), side * 0.12, _LAST)
    return image


def _last_stone(board: Boards) -> tuple[int, int] | None:
    point = board.get("last")[0]
    return None if point == PASS else (board.get("row_of")[0, point], board.get("column_of")[0, point])
