"""Plots each seed's evaluation return against its run's clock: plot_wall_time.py FIGURE.png FOLDER..."""

import sys
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from rlx.analysis.records import read_records
from rlx.analysis.style import COLOURS, STYLE

records, _ = read_records([Path(folder) for folder in sys.argv[2:]])
with matplotlib.rc_context(STYLE):
    figure = Figure(figsize=(5.2, 3), layout="constrained")
    axes = figure.subplots()
    for record, colour in zip(records, COLOURS, strict=False):
        returns, clock = record.curves["eval/return"], record.curves["perf/seconds"]
        minutes = np.interp(returns.steps, clock.steps, clock.values) / 60
        axes.plot(minutes, returns.values, "o-", color=colour, markersize=3, label=f"seed {record.seed}")
    config = records[0].config
    if config.stop_at_return is not None:
        axes.axhline(config.stop_at_return, color="grey", linestyle="--", linewidth=1)
    title = f"{config.names['algo']} on {config.environment}"
    axes.set(xlabel="Minutes", ylabel="Evaluation return", xlim=0, title=title)
    axes.legend()
    figure.savefig(sys.argv[1], dpi=130)
