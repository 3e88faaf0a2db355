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
    units = {row["unit"] or "steps" for row in rows}

    def numbers(name: str) -> list[str]:
        return [number(row[name]) for row in rows]

    def intervals(name: str) -> list[str]:
        return [interval(row[f"{name}_low"], row[f"{name}_high"]) for row in rows]

    columns = [
        [environment, *(row["label"] for row in rows)],
        ["seeds", *(f"{row['seeds']}/{row['seeds_started']}" for row in rows)],
        [" or ".join(sorted(units)), *(f"{row['steps_done']:,}" for row in rows)],
        ["return", *numbers("return")],
        ["interval", *intervals("return")],
        ["TD error", *numbers("td_error")],
        ["overestimation", *numbers("overestimation")],
        ["interval", *intervals("overestimation")],
        ["value error", *numbers("value_error")],
        ["of human", *("-" if (share := row["human_normalised"]) is None else f"{share:.1%}" for row in rows)],
    ]
    header, *cells = zip(*(column for column in columns if set(column[1:]) != {"-"}), strict=True)
    return table(header, cells, left=[0])
