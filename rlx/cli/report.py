"""What the terminal shows when training ends."""

import shlex
from collections.abc import Sequence
from statistics import fmean, median

from tqdm import tqdm

from rlx.run.result import RunResult

_MOST_ROWS = 20
_COLUMNS = {"return": "eval/return", "predicted": "value/predicted", "realised": "value/realised"}


def table(header: Sequence[str], rows: Sequence[Sequence[str]], *, left: Sequence[int] = ()) -> str:
    """Columns are aligned right, but for those whose numbers are in `left`."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column in left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in (header, *rows)
    )


def number(value: float | None) -> str:
    if value is None or value != value:
        return "-"
    return f"{value:.2f}" if abs(value) < 1e7 else f"{value:.2e}"


def report_run(result: RunResult) -> int:
    """Print the closing summary. Returns the exit status."""
    summaries, path = result.summaries, shlex.quote(str(result.path))
    rows = [
        [
            str(summary["seed"]),
            summary["status"],
            f"{summary['steps']:,}",
            number(summary["best_return"]),
            *(number(summary["latest"].get(tag)) for tag in _COLUMNS.values()),
        ]
        for summary in summaries
    ]
    if len(rows) <= _MOST_ROWS:
        print("\n" + table(["seed", "status", "steps", "best", *_COLUMNS], rows, left=[1]))
    print()
    if len(returns := list(result.returns.values())) > 1:
        print(
            f"Return over {len(returns)} seeds: mean {number(fmean(returns))}, median {number(median(returns))}"
        )
    for seed, failure in list(result.failures.items())[:_MOST_ROWS]:
        print(f"Seed {seed} failed {failure}.")
    seconds = summaries[0]["seconds"]
    rate = sum(summary["steps"] for summary in summaries) / max(seconds, 1e-3)
    print(f"Time:      {tqdm.format_interval(seconds)}, at {rate:,.0f} steps/s")
    print(f"Run:       {result.path}")
    print(f"View:      tensorboard --logdir {path}")
    if result.signal:
        print(f"Continue:  rlx resume {path}")
        return 128 + result.signal
    return 1 if result.failures else 0
