"""Figures of groups' curves: the interquartile mean over seeds, in its 95% bootstrap interval."""

from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullFormatter

from rlx.analysis.groups import Group
from rlx.analysis.style import COLOURS, STYLE


class Panel(NamedTuple):
    axis_label: str
    lines: dict[str, str]  # Line style by tag.
    scale: str = "linear"


# The overview has the first three that are curves.
PANELS = {
    "return": Panel("Evaluation return", {"eval/return": "-"}),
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


def draw_figures(environment: str, groups: list[Group], folder: Path) -> None:
    """Each panel that has data as PDF and PNG, and overview.png. Takes as many groups as there are colours."""

    def points(panel: Panel) -> int:
        curves = (group.counted[0].curves.get(tag) for group in groups for tag in panel.lines)
        return max((len(curve.steps) for curve in curves if curve), default=0)

    lengths = {name: points(panel) for name, panel in PANELS.items()}
    # Where there are curves, a lone point needs no figure: it is in the table.
    names = [name for name, length in lengths.items() if length >= min(max(*lengths.values(), 1), 2)]
    overview = [name for name in names if name != "td_error" or "return" in names or len(names) <= 3][:3]
    folder.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        for name in names:
            figure = _figure(environment, groups, [PANELS[name]])
            figure.savefig(folder / f"{name}.png", dpi=200)
            figure.set_layout_engine(None)  # It is laid out by now.
            figure.savefig(folder / f"{name}.pdf")
        if overview:
            _figure(environment, groups, [PANELS[name] for name in overview]).savefig(folder / "overview.png", dpi=130)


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
    label = _UNIT_LABELS.get(str(groups[0].config.unit), "Environment steps")
    axes.set(xlabel=label, ylabel=panel.axis_label, yscale=panel.scale)
    if panel.scale == "log":
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        axes.yaxis.set_minor_formatter(NullFormatter())
    elif panel is not PANELS["return"]:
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
