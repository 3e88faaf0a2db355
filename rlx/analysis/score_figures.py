"""Figures of final scores: against a swept number, and over several environments."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from rlx.analysis.aggregate import Aggregate
from rlx.analysis.canvas import inches, panels_with_legend, save, styled, wrapped
from rlx.analysis.groups import RETURN
from rlx.analysis.style import COLOURS
from rlx.analysis.swept import SweptNumber
from rlx.core.types import Array

MOST_METHODS = 30


def draw_swept_number(environment: str, number: SweptNumber, metrics: list[str], file: Path) -> None:
    """A panel for the return, and one for each metric."""
    series = dict(sorted(number.series.items()))
    groups = [group for part in series.values() for group in part]
    finals = {tag: {group: final for group in groups if (final := group.final(tag))} for tag in (RETURN, *metrics)}
    if not (tags := [tag for tag in finals if finals[tag]]):
        return
    with styled():
        title = environment if number.are_lines else f"{environment} (other settings vary too)"
        figure, panels = panels_with_legend(title, list(series), len(tags), marker="o", joined=number.are_lines)
        for axes, tag in zip(panels, tags, strict=True):
            for part, colour in zip(series.values(), COLOURS, strict=False):
                if points := [
                    (group.settings[number.key], *finals[tag][group]) for group in part if group in finals[tag]
                ]:
                    x, value, low, high = np.array(points, float).T
                    axes.plot(x, value, "o-" if number.are_lines else "o", color=colour, linewidth=1.4, markersize=4)
                    axes.vlines(x, low, high, color=colour, alpha=0.35, linewidth=3 if number.are_lines else 1)
            axes.set(xlabel=number.key, ylabel=wrapped(f"Final {'evaluation return' if tag == RETURN else tag}", 40))
            _scale_for(np.unique([float(group.settings[number.key]) for group in groups]), axes)
        save(figure, file)


def _scale_for(values: Array, axes: Axes) -> None:
    """Logarithmic where that spaces the values more evenly. A zero then lies one step to the left of the rest."""
    places, positive = values, values[values > 0]
    if values[0] >= 0 and len(values) > 2 and positive[-1] >= 4 * positive[0]:
        logs = np.log10(positive)
        logs = np.r_[logs[0] - 1, logs] if values[0] == 0 else logs
        if _unevenness(logs) < _unevenness(values):
            places = logs
            if values[0] == 0:
                axes.set_xscale("symlog", linthresh=positive[0], linscale=0.9)
                axes.set_xlim(-0.2 * positive[0], 1.5 * positive[-1])
            else:
                axes.set_xscale("log")
    if np.diff(places).min(initial=np.inf) >= np.ptp(places) / 8:  # There is room for a tick at each.
        axes.set_xticks(values)
    elif places is not values and np.ptp(places) < 2:
        axes.set_xticks([float(f"{x:.2g}") for x in np.geomspace(positive[0], positive[-1], 4)])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.0f}" if abs(x) >= 1000 else f"{x:.6g}"))


def _unevenness(places: Array) -> float:
    return np.abs((places - places[0]) / np.ptp(places) - np.linspace(0, 1, len(places))).mean()


def draw_aggregate(aggregate: Aggregate, file: Path) -> None:
    scores = aggregate.scores[:MOST_METHODS]
    labels = [wrapped(score.label, 60) for score in scores]
    value, low, high = np.array([score.estimate for score in scores]).T
    lines = max(label.count("\n") for label in labels) + 1
    with styled():
        size = 4 + inches(labels), 1.1 + (0.12 + 0.16 * lines) * len(scores)
        axes = (figure := Figure(figsize=size, layout="constrained")).subplots()
        axes.hlines(rows := range(len(scores)), low, high, color=COLOURS[0], alpha=0.35, linewidth=8)
        axes.plot(value, rows, "o", color=COLOURS[0], markersize=4)
        axes.set_yticks(rows, labels)
        axes.set(xlabel=f"Interquartile mean of the {aggregate.measure}", ylim=(len(scores) - 0.5, -0.5))
        figure.suptitle(f"{len(aggregate.ranges)} environments")
        save(figure, file)
