"""What the terminal shows when training ends."""

import math
import shlex
from collections import Counter
from pathlib import Path
from statistics import fmean, median
from typing import TYPE_CHECKING

from tqdm import tqdm

from rlx.core.tables import number, table
from rlx.run.logs.overview import Overview, has_overview, view_command
from rlx.run.logs.trackers import tracker_warnings
from rlx.run.result import RunResult
from rlx.run.storage.folder import BLACKBOARD_FILE, MOST_SEED_FOLDERS, RunFolder
from rlx.sweep.job import result_of

if TYPE_CHECKING:
    from rlx.sweep.sweeping import SweepResult

_MOST_ROWS = 20
_COLUMNS = {"return": "eval/return", "predicted": "value/predicted", "realised": "value/realised"}
_VALUES_EXPLAINED = """
predicted: the value that the agent gave the states of its last evaluation, on average.
realised:  the discounted return that then followed them. If predicted is higher, it overestimates."""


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
    board = result.path / f"seed_{(first := summaries[0]['seed'])}" / BLACKBOARD_FILE
    if summaries[0]["status"] == "finished" and board.exists():
        print(f"\nSeed {first}:" * (len(rows) > 1), board.read_text("utf-8"), sep="\n", end="")
    if len(rows) <= _MOST_ROWS:
        print("\n" + table(["seed", "status", "steps", "best", *_COLUMNS], rows, left=[1]))
        if "value/predicted" in summaries[0]["latest"]:
            print(_VALUES_EXPLAINED)
    print()
    if len(returns := list(result.returns.values())) > 1:
        print(f"Return over {len(returns)} seeds: mean {number(fmean(returns))}, median {number(median(returns))}")
    for seed, failure in list(result.failures.items())[:_MOST_ROWS]:
        print(f"Seed {seed} failed {failure}.")
    for summary in summaries[:_MOST_ROWS]:
        if reached := summary.get("reached"):
            when = f"at step {reached['step']:,}, after {tqdm.format_interval(reached['seconds'])}"
            print(f"Seed {summary['seed']} reached stop_at_return {when}.")
        if stopped := summary.get("stopped"):
            print(f"Seed {summary['seed']} was stopped {stopped.removesuffix('.')}.")
    seconds = summaries[0]["seconds"]
    rate = sum(summary["steps"] for summary in summaries) / max(seconds, 1e-3)
    print(f"Time:      {tqdm.format_interval(seconds)}, at {rate:,.0f} steps/s")
    print(f"Run:       {result.path}")
    _print_views(result.path, [RunFolder(result.path)])
    if result.error:
        print(f"Traceback: {RunFolder(result.path).log_file}")
    if result.signal or result.error:
        print(f"Continue:  rlx resume {path}")
    return 128 + result.signal if result.signal else int(bool(result.failures))


def report_sweep(sweep: SweepResult) -> int:
    """Print the jobs, best first, and then every failure. Returns the exit status."""
    path = shlex.quote(str(sweep.path))
    jobs = [(job, result_of(job), job.read_config()[0].environment) for job in sweep.jobs]
    # Returns from different environments say nothing about each other.
    jobs.sort(key=lambda entry: (entry[2], math.inf if math.isnan(entry[1].objective) else -entry[1].objective))
    rows, failures, ranks = [], [], Counter[str]()
    for job, result, environment in jobs:
        causes = [f"seed {seed} failed {failure}" for seed, failure in result.failures.items()]
        if job.error_file.exists():
            last_line = job.error_file.read_text("utf-8").strip().rpartition("\n")[2]
            causes = [f"{last_line}\n    Details: {job.error_file}"]
        failures += [f"{job.path.name}: {cause}" for cause in causes]
        status = "failed" if causes else "finished" if result.is_over else "unfinished"
        ranks[environment] += 1
        rank = str(ranks[environment]) if status == "finished" else "-"
        seeds = f"{len(result.returns)}/{len(result.summaries)}"
        rows.append([environment, rank, number(result.objective), seeds, status, job.path.name])
    print("\n" + table(["environment", "rank", "mean return", "seeds", "status", "job"], rows, left=[0, 4, 5]) + "\n")
    if failures:
        print("Failures:", *failures, sep="\n  ", end="\n\n")
    if warnings := [text for job in sweep.jobs for text in tracker_warnings(job)]:
        print(
            warnings[0] + f" {len(warnings) - 1} more tracker(s) failed in this sweep." * (len(warnings) > 1),
            end="\n\n",
        )
    print(f"Sweep:     {sweep.path}")
    _print_views(sweep.path, sweep.jobs)
    print(f"Compare:   rlx compare {path}")
    is_over = all(result.is_over for _, result, _ in jobs)
    if not is_over:
        print(f"Continue:  rlx resume {path}")
    return 128 + sweep.signal if sweep.signal else int(bool(failures) or not is_over or not jobs)


def _print_views(path: Path, runs: list[RunFolder]) -> None:
    configs = [run.read_config()[0] for run in runs]
    for run, config in zip(runs, configs, strict=True):
        Overview(run, config).catch_up()
    print(f"View:      {view_command(path)}")
    if has_overview(path) and any(config.seeds <= MOST_SEED_FOLDERS for config in configs):
        print(f"Each seed: {view_command(path, each_seed=True)}")
