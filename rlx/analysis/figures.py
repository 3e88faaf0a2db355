"""Figures of groups' curves: the interquartile mean over seeds, in its 95% bootstrap interval."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from rlx.analysis.canvas import panels_with_legend, save, styled, wrapped
from rlx.analysis.groups import Group
from rlx.analysis.style import COLOURS
from rlx.run.storage.folder import safe_name


class Panel(NamedTuple):
    axis_label: str
    lines: dict[str, str]  # Line style by tag.
    scale: str = "linear"
    is_whole: bool = False  # No early extreme may leave the chart.


# The overview has the first three that are curves.
PANELS = {
    "return": Panel("Evaluation return", {"eval/return": "-"}, is_whole=True),
    "gradient_variance": Panel(
        "Gradient variance (dashed: no baseline)",
        {"gradient/variance": "-", "gradient/variance_without_baseline": "--"},
        "log",
    ),
    "nash_gain": Panel("Greatest gain from deviating alone", {"nash/gain": "-"}),
    "policy": Panel("Row's first action (dashed: column's)", {"policy/row/0": "-", "policy/column/0": "--"}),
    "td_error": Panel("Mean |TD error|", {"train/td_error": "-"}),
    "value": Panel("Predicted value (dashed: realised)", {"value/predicted": "-", "value/realised": "--"}),
    "train_return": Panel("Training return", {"train/return": "-"}),
    "value_error": Panel("RMS error against exact values", {"value/error": "-"}),
    "first_action_mistakes": Panel("Share of wrong first actions", {"train/first_action_mistakes": "-"}),
    "overestimation": Panel("Predicted − realised value", {"value/overestimation": "-"}),
    "accuracy": Panel("Accuracy on held-out episodes", {"eval/accuracy": "-"}),
}
_UNIT_LABELS = {"episodes": "Episodes", "sweeps": "Sweeps", "examples": "Examples", "games": "Games"}


def draw_figures(environment: str, groups: list[Group], metrics: list[str], folder: Path) -> None:
    """Each panel that has data as PDF and PNG, and overview.png. Takes as many groups as there are colours."""

    def points(panel: Panel) -> int:
        curves = (record.curves.get(tag) for group in groups for record in group.counted for tag in panel.lines)
        return max((len(curve.steps) for curve in curves if curve), default=0)

    lengths = {name: points(panel) for name, panel in PANELS.items()}
    # Where there are curves, a lone point needs no figure: it is in the table.
    names = [name for name, length in lengths.items() if length >= min(max(*lengths.values(), 1), 2)]
    overview = [name for name in names if name != "td_error" or "return" in names or len(names) <= 3][:3]
    asked = {f"metric_{safe_name(tag)}": Panel(wrapped(tag, 40), {tag: "-"}, is_whole=True) for tag in metrics}
    asked = {name: panel for name, panel in asked.items() if points(panel)}
    panels = PANELS | asked
    with styled():
        for name in (*names, *asked):
            save(_figure(environment, groups, [panels[name]]), folder / name)
        if shown := [panels[name] for name in (*overview, *asked)]:
            _figure(environment, groups, shown).savefig(folder / "overview.png", dpi=130)


def _figure(title: str, groups: list[Group], panels: list[Panel]) -> Figure:
    labels = [f"{group.label} (n={len(group.counted)})" for group in groups]
    figure, places = panels_with_legend(title, labels, len(panels))
    for axes, panel in zip(places, panels, strict=True):
        _draw(axes, panel, groups)
    return figure


def _draw(axes: Axes, panel: Panel, groups: list[Group]) -> None:
    for group, colour in zip(groups, COLOURS, strict=False):
        for tag, style in panel.lines.items():
            if curve := group.aggregate(tag):
                steps, (value, low, high) = curve
                marker = "o" if len(steps) < 4 else None
                axes.plot(steps, value, style, color=colour, linewidth=1.4, marker=marker, markersize=3)
                axes.fill_between(steps, low, high, color=colour, alpha=0.18, linewidth=3 * (len(steps) == 1))
    label = _UNIT_LABELS.get(str(groups[0].config.unit), "Environment steps")
    axes.set(xlabel=label, ylabel=panel.axis_label, yscale=panel.scale)
    if panel.scale == "log":
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        axes.yaxis.set_minor_formatter(NullFormatter())
    elif not panel.is_whole:
        _leave_out_early_extremes(axes)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _leave_out_early_extremes(axes: Axes) -> None:
    """A run's first tenth can lie so far from all that follows that it would flatten the curves."""
    curves = [np.asarray(line.get_ydata()) for line in axes.lines]
    later = np.concatenate([curve[len(curve) // 10 :] for curve in curves] or [np.zeros(1)])
    (bottom, top), low, high, span = axes.get_ylim(), later.min(), later.max(), np.ptp(later)
    if span > 0.01 * max(abs(low), abs(high)) and top - bottom > 8 * span:
        axes.set_ylim(max(bottom, low - span / 2), min(top, high + span / 2))
