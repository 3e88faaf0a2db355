"""The mean over seeds of every logged curve, from the seeds' metrics.csv."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.run.logs.metrics_file import HEADER, HEADER_OF_MEANS, read_columns
from rlx.run.storage.folder import METRICS_FILE, MOST_SEED_FOLDERS, RunFolder


class Mean(NamedTuple):
    steps: Array
    values: Array
    errors: Array  # Standard errors, and 0 for a single seed.


class Means(NamedTuple):
    curves: dict[str, Mean]
    seeds: dict[int, int]  # How many are counted at each step.


class _Seed(NamedTuple):
    status: str
    curves: dict[str, Array]  # The rows of each are its steps and its values.

    def last_step(self, tag: str | None = None) -> float:
        """Up to here it counts with its latest value: seeds end episodes, and budgets of them, at different steps."""
        if self.status == "finished":
            return np.inf
        if self.status == "failed" and tag:
            return self.curves[tag][0, -1]
        return max(curve[0, -1] for curve in self.curves.values()) - (self.status == "failed")


def read_means(runs: Iterable[tuple[RunFolder, list[dict[str, Any]]]]) -> Means:
    """Over the seeds of these runs, each with its summaries. A run with no folder for each seed must come alone."""
    seeds: dict[int, _Seed] = {}
    for run, summaries in runs:
        for folder, (index, *_) in run.seed_folders([summary["seed"] for summary in summaries]).items():
            if len(summaries) > MOST_SEED_FOLDERS:
                return _logged_means(folder)
            # Where runs overlap, a seed is one sample.
            if (seed := summaries[index]["seed"]) not in seeds and (curves := _read(folder, HEADER, "step", "value")):
                seeds[seed] = _Seed(summaries[index]["status"], curves)
    tags = dict.fromkeys(tag for seed in seeds.values() for tag in seed.curves)
    means = {tag: _mean(tag, [seed for seed in seeds.values() if tag in seed.curves]) for tag in tags}
    steps = np.unique(np.concatenate([np.zeros(0, int), *(mean.steps for mean in means.values())]))
    counts = (steps[:, None] <= [seed.last_step() for seed in seeds.values()]).sum(axis=1)
    return Means(means, dict(zip(steps.tolist(), counts.tolist(), strict=True)))


def _mean(tag: str, seeds: list[_Seed]) -> Mean:
    steps = np.unique(np.concatenate([seed.curves[tag][0] for seed in seeds]))
    table = np.empty((len(seeds), len(steps)))
    for row, seed in zip(table, seeds, strict=True):
        own_steps, values = seed.curves[tag]
        latest = np.searchsorted(own_steps, steps, "right") - 1
        row[:] = np.where((latest >= 0) & (steps <= seed.last_step(tag)), values[latest], np.nan)
    counts = np.isfinite(table).sum(axis=0)
    means = np.nansum(table, axis=0) / counts
    errors = np.sqrt(np.nansum((table - means) ** 2, axis=0) / np.maximum(counts * (counts - 1), 1))
    return Mean(steps.astype(int), means, errors)


def _logged_means(folder: Path) -> Means:
    curves, seeds = {}, dict[int, int]()
    tables = _read(folder, HEADER_OF_MEANS, "step", "value", "standard_error", "seeds")
    for tag, (steps, values, errors, counts) in tables.items():
        curves[tag] = Mean(steps.astype(int), values, np.nan_to_num(errors))
        for step, count in zip(curves[tag].steps.tolist(), counts.tolist(), strict=True):
            seeds[step] = max(seeds.get(step, 0), int(count))
    return Means(curves, dict(sorted(seeds.items())))


def _read(folder: Path, header: list[str], *names: str) -> dict[str, Array]:
    """These columns of each tag's rows. A damaged file has none, so that it stops no other job."""
    try:
        tables = read_columns(folder / METRICS_FILE, header)
    except UsageError:
        return {}
    return {tag: np.array([columns[name] for name in names]) for tag, columns in tables.items()}
