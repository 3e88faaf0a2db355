"""Figures of groups' curves: the interquartile mean over seeds, in its 95% bootstrap interval."""

from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rlx.analysis.groups import Group

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,  # Labels are users' text.
    "axes.formatter.use_mathtext": False,
}


class Panel(NamedTuple):
    axis_label: str
    lines: dict[str, str]  # Line style by tag.


PANELS = {
    "return": Panel("Evaluation return", {"eval/return": "-"}),
    "train_return": Panel("Training return", {"train/return": "-"}),
    "td_error": Panel("Mean |TD error|", {"train/td_error": "-"}),
    "value": Panel("Predicted (solid) and realised (dashed) value", {"value/predicted": "-", "value/realised": "--"}),
    "overestimation": Panel("Predicted − realised value", {"value/overestimation": "-"}),
}
_OVERVIEW = ("return", "td_error", "value")


def draw_figures(environment: str, groups: list[Group], folder: Path) -> None:
    """Each panel as PDF and PNG, and overview.png with three. Takes as many groups as there are colours."""
    folder.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        for name, panel in PANELS.items():
            figure = _figure(environment, groups, [panel])
            figure.savefig(folder / f"{name}.pdf")
            figure.savefig(folder / f"{name}.png", dpi=200)
        _figure(environment, groups, [PANELS[name] for name in _OVERVIEW]).savefig(folder / "overview.png", dpi=130)


def _figure(title: str, groups: list[Group], panels: list[Panel]) -> Figure:
    labels = [f"{group.label} (n={len(group.counted)})" for group in groups]
    longest = 0.5 + 0.068 * max(map(len, labels))  # In inches.
    width = max(4.2 * len(panels), longest)
    columns = min(int(width // longest), len(groups))
    figure = Figure(figsize=(width, 3.3 + 0.19 * -(-len(groups) // columns)), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        _draw(axes, panel, groups)
    figure.suptitle(title)
    handles = [Line2D([], [], color=colour) for colour in COLOURS[: len(groups)]]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)
    return figure


def _draw(axes: Axes, panel: Panel, groups: list[Group]) -> None:
    for group, colour in zip(groups, COLOURS, strict=False):
        for tag, style in panel.lines.items():
            if curve := group.aggregate(tag):
                steps, (value, low, high) = curve
                marker = "o" if len(steps) < 4 else None
                axes.plot(steps, value, style, color=colour, linewidth=1.4, marker=marker, markersize=3)
                axes.fill_between(steps, low, high, color=colour, alpha=0.18, linewidth=3 * (len(steps) == 1))
    axes.set(xlabel="Environment steps", ylabel=panel.axis_label)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
