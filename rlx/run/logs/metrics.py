"""Each seed's scalars, in metrics.csv and in TensorBoard alike. Seeds that share a folder log their mean."""

import math
import os
from pathlib import Path

import numpy as np

from rlx.config.schema import Config
from rlx.core.state import Stateful
from rlx.core.types import Array, Metrics
from rlx.run.logs import events
from rlx.run.logs.hyperparameters import hyperparameters
from rlx.run.logs.metrics_file import HEADER, HEADER_OF_MEANS, read_rows, write_rows
from rlx.run.storage.folder import METRICS_FILE, RunFolder


class MetricsLog(Stateful):
    """Opening drops what was logged after the checkpoint, so that no step shows twice."""

    saved = ("_sizes", "latest")

    def __init__(self, folder: RunFolder, config: Config) -> None:
        self._root = folder.path
        self._config = config
        self._seeds = config.seed_list
        self._folders = folder.seed_folders(self._seeds)
        self.event_files: dict[Path, events.EventFile] = {}
        self._sizes: dict[str, int] = {}  # Of the event files, at the checkpoint.
        self._is_aggregate = len(self._folders) < len(self._seeds)
        self._header = HEADER_OF_MEANS if self._is_aggregate else HEADER
        self._already_written: set[tuple[Path, int, str]] = set()  # The rows of the checkpoint's own step.
        self.latest: dict[str, Array] = {}  # Each seed's last value of each tag.

    def open(self, step: int) -> None:
        # All are read before any is changed, since one may be refused.
        tables = {folder: read_rows(folder / METRICS_FILE, self._header) for folder in self._folders}
        for file in self._event_files():
            if (size := self._sizes.get(self._name(file))) is None:
                file.unlink()
            elif size < file.stat().st_size:
                os.truncate(file, size)
        for folder, seed_indices in self._folders.items():
            folder.mkdir(exist_ok=True)
            rows = [row for row in tables[folder] if int(row[1]) <= step]
            self._already_written |= {(folder, step, row[2]) for row in rows if int(row[1]) == step}
            write_rows(folder / METRICS_FILE, self._header, rows)
            self.event_files[folder] = events.EventFile(
                folder, hyperparameters(self._config, self._seeds[seed_indices[0]])
            )

    def add(self, step: int, given: Metrics, included: Array) -> dict[str, Array]:
        """Log the included seeds, but for their NaNs. Returns what was logged, with NaN for the rest."""
        metrics = {tag: np.where(included & np.isfinite(values), values, np.nan) for tag, values in given.items()}
        metrics = {tag: values for tag, values in metrics.items() if not np.isnan(values).all()}
        for tag, values in metrics.items():
            self.latest[tag] = np.where(np.isnan(values), self.latest.get(tag, np.nan), values)
        if self._is_aggregate:
            self._add_means(step, metrics)
            return metrics
        columns = {tag: values.tolist() for tag, values in metrics.items()}
        for folder, (seed_index,) in self._folders.items():
            scalars = {tag: values[seed_index] for tag, values in columns.items() if not math.isnan(values[seed_index])}
            lines = [f"{self._seeds[seed_index]},{step},{tag},{value:.9g}\n" for tag, value in scalars.items()]
            self._write(folder, step, lines, scalars)
        return metrics

    def _add_means(self, step: int, metrics: dict[str, Array]) -> None:
        lines, scalars = [], {}
        for tag, values in metrics.items():
            values = values[~np.isnan(values)]
            scalars[tag] = float(values.mean())
            error = values.std() / math.sqrt(len(values) - 1) if len(values) > 1 else math.nan
            lines.append(f"{len(values)},{step},{tag},{scalars[tag]:.9g},{error:.9g}\n")
        self._write(next(iter(self._folders)), step, lines, scalars)

    def _write(self, folder: Path, step: int, lines: list[str], scalars: dict[str, float]) -> None:
        if lines:
            with (folder / METRICS_FILE).open("a", encoding="utf-8", newline="") as file:
                pairs = zip(scalars, lines, strict=True)
                file.writelines(line for tag, line in pairs if (folder, step, tag) not in self._already_written)
            self.event_files[folder].add({step: scalars})

    def latest_by_seed(self) -> list[dict[str, float]]:
        rows = (
            zip(*(values.tolist() for values in self.latest.values()), strict=True)
            if self.latest
            else [()] * len(self._seeds)
        )
        return [{tag: x for tag, x in zip(self.latest, row, strict=True) if not math.isnan(x)} for row in rows]

    def settle(self) -> None:
        """Get the files safely on disk, before a checkpoint that counts on them."""
        self._sizes = {self._name(path): path.stat().st_size for path in self._event_files()}
        for path in (*self._event_files(), *(folder / METRICS_FILE for folder in self._folders)):
            with path.open("ab") as file:
                os.fsync(file.fileno())

    def _event_files(self) -> list[Path]:
        return [file for folder in self._folders for file in events.event_files(folder)]

    def _name(self, file: Path) -> str:
        return file.relative_to(self._root).as_posix()
