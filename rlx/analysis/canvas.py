"""Lays figures out around labels of any length, and saves them."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlx.analysis.style import COLOURS, STYLE

_MOST_COLUMNS = 3


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # Once for each letter, in each figure.
        yield


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=4, placeholder=" …", break_on_hyphens=False)


def inches(labels: list[str]) -> float:
    """About the width of the widest."""
    return 0.068 * max(len(line) for label in labels for line in label.split("\n"))


def panels_with_legend(
    title: str, labels: list[str], count: int, marker: str = "", joined: bool = True
) -> tuple[Figure, list[Axes]]:
    """The labels take the colours in order."""
    labels = [wrapped(label, 100) for label in labels]
    down, longest = -(-count // _MOST_COLUMNS), 0.5 + inches(labels)
    across = -(-count // down)
    width = max(4.2 * across, longest)
    columns = min(int(width // longest), len(labels))
    lines = -(-len(labels) // columns) * (max(label.count("\n") for label in labels) + 1)
    figure = Figure(figsize=(width, 0.3 + 3 * down + 0.19 * lines), layout="constrained")
    panels = [figure.add_subplot(down, across, place + 1) for place in range(count)]
    figure.suptitle(title)
    handles = [Line2D([], [], color=c, marker=marker, markersize=4, linestyle="-" if joined else "") for c in COLOURS]
    figure.legend(handles[: len(labels)], labels, loc="outside lower center", ncols=columns)
    return figure, panels


def save(figure: Figure, file: Path) -> None:
    """As PNG and PDF. `file` has no suffix."""
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(f"{file}.png", dpi=200)
    figure.set_layout_engine(None)  # It is laid out by now.
    figure.savefig(f"{file}.pdf")
