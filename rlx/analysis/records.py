"""Finds runs on disk, and reads each seed's settings and curves."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rlx.config.schema import Config
from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.run.logs.metrics_file import HEADER, HEADER_OF_MEANS, read_columns
from rlx.run.storage.folder import METRICS_FILE, MOST_SEED_FOLDERS, RunFolder


class Curve(NamedTuple):
    steps: Array
    values: Array
    standard_errors: Array | None = None  # Only a curve that is the mean over a run's many seeds has them.


@dataclass(frozen=True)
class SeedRecord:
    run: Path
    config: Config
    summary: dict[str, Any]
    curves: dict[str, Curve]

    @property
    def seed(self) -> int:
        return self.summary["seed"]

    @cached_property
    def status(self) -> str:
        """finished, failed, missing or unfinished."""
        status = self.summary["status"]
        if status != "failed" and not self.curves:
            return "missing"
        return status if status in ("finished", "failed") else "unfinished"

    @cached_property
    def steps(self) -> int:
        """In the run's unit."""
        if self.config.seeds > MOST_SEED_FOLDERS:
            return self.summary.get("episodes" if self.config.unit == "episodes" else "steps", 0)
        return max((int(curve.steps[-1]) for curve in self.curves.values()), default=0)


def read_records(paths: Sequence[Path]) -> tuple[list[SeedRecord], list[str]]:
    """Every seed of every run in or under these folders, and a note for each run that cannot be read."""
    records: list[SeedRecord] = []
    notes = []
    runs = {run.resolve(): run for path in paths for run in _find_runs(path)}
    for run in runs.values():
        try:
            records += _read_run(RunFolder(run))
        except UsageError as error:
            notes.append(f"Skipped {run}: {error}")
    if not records:
        raise UsageError(notes[0])
    return records, notes


def _find_runs(path: Path) -> list[Path]:
    runs = []
    for folder, subfolders, files in os.walk(path, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if "config.yaml" in files and b"\nabout:" in Path(folder, "config.yaml").read_bytes():
            runs.append(Path(folder))
            subfolders.clear()
    if not runs:
        raise UsageError(f"There is no run in {path}. Give a run's folder, a sweep's, or one that holds them.")
    return runs


def _read_run(folder: RunFolder) -> Iterator[SeedRecord]:
    config, _ = folder.read_config()
    header = HEADER_OF_MEANS if config.seeds > MOST_SEED_FOLDERS else HEADER
    summaries = folder.summaries(config.seed_list)
    curves_of = [
        (_read_curves(seed_folder / METRICS_FILE, header), seed_indices)
        for seed_folder, seed_indices in folder.seed_folders(config.seed_list).items()
    ]
    for curves, seed_indices in curves_of:
        yield from (SeedRecord(folder.path, config, summaries[seed_index], curves) for seed_index in seed_indices)


def _read_curves(file: Path, header: list[str]) -> dict[str, Curve]:
    return {
        tag: Curve(columns["step"].astype(int), columns["value"], columns.get("standard_error"))
        for tag, columns in sorted(read_columns(file, header).items())
    }
