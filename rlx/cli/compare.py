"""Group runs by the settings that differ, and compare the groups over their seeds.

Prints a table, and writes summary.csv, figures and TensorBoard runs of the aggregates. Each figure is
the interquartile mean over seeds, with its 95% bootstrap interval.

examples:
  rlx compare outputs
  rlx compare outputs/sweep_20270102-120000 outputs/cartpole_dqn_20270102-130000 --out paper/figures
"""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from rlx.cli.tables import interval, number, table

_MOST_NOTES = 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="runs, sweeps, or folders of them")
    parser.add_argument("--out", metavar="FOLDER", help="a new or empty folder (default: one under outputs/)")


def run(arguments: Namespace) -> int:
    compare_and_report(arguments.folders, arguments.out)
    return 0


def compare_and_report(folders: Sequence[Path], out: str | None = None) -> None:
    from rlx.analysis.comparison import compare

    comparison = compare(folders, out)
    print("Interquartile means over seeds, with 95% bootstrap intervals.\n")
    for environment, rows in groupby(comparison.rows, key=lambda row: row["environment"]):
        print(_table(environment, list(rows)), end="\n\n")
    if notes := comparison.notes:
        more = [f"… and {len(notes) - _MOST_NOTES} more in notes.txt"] if len(notes) > _MOST_NOTES else []
        print("Notes:", *notes[:_MOST_NOTES], *more, sep="\n  ", end="\n\n")
    print(f"Figures and summary.csv:  {comparison.path}")
    print(f"Aggregate curves:         tensorboard --logdir {shlex.quote(str(comparison.path))}")


def _table(environment: str, rows: list[dict[str, Any]]) -> str:
    is_atari = any(row["human_normalised"] is not None for row in rows)
    header = [environment, "seeds", "steps", "return", "interval", "TD error", "overestimation", "interval"]
    cells = [
        [
            row["label"],
            f"{row['seeds']}/{row['seeds_started']}",
            f"{row['steps_done']:,}",
            number(row["return"]),
            interval(row["return_low"], row["return_high"]),
            number(row["td_error"]),
            number(row["overestimation"]),
            interval(row["overestimation_low"], row["overestimation_high"]),
            *["-" if row["human_normalised"] is None else f"{row['human_normalised']:.1%}"] * is_atari,
        ]
        for row in rows
    ]
    return table(header + ["of human"] * is_atari, cells, left=[0])
