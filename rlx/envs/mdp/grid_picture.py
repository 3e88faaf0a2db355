"""Draws a number and an action for each cell of a grid."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rlx.core.types import Array
from rlx.envs.mdp.model import Grid

LARGEST_RENDERED = 100
_LONGEST_SIDE = 1200
_LARGEST_CELL = 88
_SMALLEST_ANNOTATED = 36
_LOW, _HIGH, _BLANK = np.array([[250, 246, 230], [70, 150, 205], [120, 120, 120]])


def draw_grid(grid: Grid, values: Array, is_blank: Array, actions: Array | None = None) -> Image.Image:
    """Higher values are bluer. With `actions`, cells that are large enough show their value and an arrow."""
    cell = int(np.clip(_LONGEST_SIDE // max(grid.height, grid.width), 1, _LARGEST_CELL))
    shown = values[~is_blank] if not is_blank.all() else values
    share = ((values - shown.min()) / (np.ptp(shown) or 1)).clip(0, 1)[:, None]
    colours = np.where(is_blank[:, None], _BLANK, _LOW + share * (_HIGH - _LOW)).astype(np.uint8)
    image = Image.fromarray(colours.reshape(grid.height, grid.width, 3))
    image = image.resize((grid.width * cell, grid.height * cell), Image.Resampling.NEAREST)
    if cell < _SMALLEST_ANNOTATED:
        return image

    pen, font = ImageDraw.Draw(image), ImageFont.load_default(cell // 4)
    for state, value in enumerate(values.tolist()):
        corner = cell * np.array(divmod(state, grid.width)[::-1])
        pen.rectangle([*corner, *(corner + cell)], outline="white")
        if actions is not None and not is_blank[state]:
            pen.text(tuple(corner + cell * np.array([0.5, 0.25])), f"{value:.3g}", "black", font, anchor="mm")
            if grid.moves:
                ahead = 0.15 * cell * np.array(grid.moves[actions[state]][::-1])
                centre, aside = corner + cell * np.array([0.5, 0.68]), 0.7 * ahead[::-1]
                pen.polygon([*(centre + ahead), *(centre - ahead + aside), *(centre - ahead - aside)], "#222222")
    return image
