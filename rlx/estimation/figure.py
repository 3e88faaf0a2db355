"""The plot of an estimate as its samples grow."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from rlx.analysis.style import COLOURS, STYLE
from rlx.estimation.estimator import Convergence
from rlx.estimation.problems import Problem


def draw_convergence(problem: Problem, found: Convergence, path: Path) -> None:
    with matplotlib.rc_context(STYLE), np.errstate(invalid="ignore"):  # type: ignore[arg-type]
        figure = Figure(figsize=(8.4, 3.4), layout="constrained")
        left, right = figure.subplots(1, 2)
        left.plot(found.samples, found.value, color=COLOURS[0], label="Estimate")
        left.fill_between(found.samples, found.low, found.high, color=COLOURS[0], alpha=0.18, label="95% interval")
        left.set(xscale="log", ylabel="Estimate")
        radius = (found.high - found.low) / 2
        right.plot(found.samples, radius, color=COLOURS[0], label="Half the interval")
        if problem.exact is not None:
            left.axhline(problem.exact, color=COLOURS[1], linewidth=1, label="Exact")
            right.plot(found.samples, np.abs(found.value - problem.exact), color=COLOURS[1], linewidth=1, label="Error")
        right.set(xscale="log", yscale="log" if (radius > 0).any() else "linear", ylabel="Size")
        right.yaxis.set_major_formatter("{x:g}")
        right.yaxis.set_minor_formatter(NullFormatter())
        for axes in (left, right):
            axes.set_xlabel("Samples")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.legend()
        figure.suptitle(
            problem.title[:120] + ("\nThe interval cannot be trusted" if found.doubt else ""), parse_math=False
        )
        figure.savefig(path, dpi=150)
