"""Group runs by the settings that differ, and compare the groups over their seeds.

Prints a table and the settings that differ, and writes summary.csv, figures and TensorBoard runs. Each
number is the interquartile mean over seeds, with its 95% bootstrap interval. A swept number gets a plot of
the return against it, and several environments get one normalised score for each method.

examples:
  rlx compare outputs
  rlx compare outputs --metric eval/episode_length --metric train/loss
  rlx compare outputs/sweep_20270102-120000 outputs/cartpole_dqn_20270102-130000 --out paper/figures
"""

import shlex
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlx.core.tables import interval, number, table

if TYPE_CHECKING:
    from rlx.analysis.aggregate import Aggregate
    from rlx.config.schema import Finding

_MOST_NOTES = 20
_WIDTH = 120


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="runs, sweeps, or folders of them")
    parser.add_argument("--out", metavar="FOLDER", help="a new or empty folder (default: one under outputs/)")
    parser.add_argument(
        "--metric",
        action="append",
        default=[],
        metavar="TAG",
        help="add a tag to the table and the figures; repeatable",
    )


def run(arguments: Namespace) -> int:
    compare_and_report(arguments.folders, arguments.out, arguments.metric)
    return 0


def compare_and_report(
    folders: Sequence[Path], out: str | None = None, metrics: Sequence[str] = (), wanted: Sequence[Finding] = ()
) -> None:
    from rlx.analysis.comparison import compare
    from rlx.analysis.findings import findings

    comparison = compare(folders, out, metrics)
    print("Interquartile means over seeds, with 95% bootstrap intervals.\n")
    for environment, rows in groupby(comparison.rows, key=lambda row: row["environment"]):
        print(_table(environment, list(rows), comparison.metrics), end="\n\n")
        if differences := comparison.differences[environment]:
            print("Settings that differ:", *_differences(differences), sep="\n", end="\n\n")
    if comparison.aggregate:
        print(_aggregate(comparison.aggregate), end="\n\n")
    if notes := comparison.notes:
        more = [f"… and {len(notes) - _MOST_NOTES} more in notes.txt"] if len(notes) > _MOST_NOTES else []
        print("Notes:", *notes[:_MOST_NOTES], *more, sep="\n  ", end="\n\n")
    print(f"Figures and summary.csv:  {comparison.path}")
    print(f"Aggregate curves:         tensorboard --logdir {shlex.quote(str(comparison.path))}")
    if lines := list(findings(comparison.groups, wanted)):
        print("\nWhat this shows:", *(_filled(f"- {line}", indent=2) for line in lines), sep="\n")


def _table(environment: str, rows: list[dict[str, Any]], metrics: dict[str, str]) -> str:
    units = {row["unit"] or "steps" for row in rows}

    def numbers(name: str) -> list[str]:
        return [number(row[name]) for row in rows]

    def intervals(name: str) -> list[str]:
        return [interval(row[f"{name}_low"], row[f"{name}_high"]) for row in rows]

    columns = [
        ["#", *map(str, range(1, len(rows) + 1))],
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
    for tag, name in metrics.items():
        columns += [[tag, *numbers(name)], ["interval", *intervals(name)]]
    return _from_columns(columns)


def _from_columns(columns: list[list[str]]) -> str:
    """The first two are the rank and the label. Of the others, the empty ones are left out."""
    header, *cells = zip(*columns[:2], *(column for column in columns[2:] if set(column[1:]) != {"-"}), strict=True)
    return table(header, cells, left=[1])


def _differences(differences: list[tuple[str, str]]) -> list[str]:
    width = min(max(len(key) for key, _ in differences), _WIDTH // 4)
    return [_filled(f"  {key:<{width}}  {text}", indent=width + 4) for key, text in differences]


def _aggregate(aggregate: Aggregate) -> str:
    scores = aggregate.scores
    columns = [
        ["#", *map(str, range(1, len(scores) + 1))],
        [f"{len(aggregate.ranges)} environments", *(score.label for score in scores)],
        ["seeds", *(str(score.seeds) for score in scores)],
        [aggregate.measure, *(number(float(score.estimate.value)) for score in scores)],
        ["interval", *(interval(float(score.estimate.low), float(score.estimate.high)) for score in scores)],
    ]
    ends = "random play and a human" if aggregate.is_human_normalised else "the lowest and highest return logged"
    ranges = ", ".join(f"{name} {interval(*ends)}" for name, ends in aggregate.ranges.items())
    return _from_columns(columns) + "\n\n" + _filled(f"0 and 1 are {ends}: {ranges}.", indent=2)


def _filled(text: str, indent: int) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False)
