"""Each seed's scalars, in metrics.csv and in TensorBoard alike."""

import math
import os
from pathlib import Path
from statistics import fmean
from typing import Any

from rlx.config.schema import Config, flatten
from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.run import events
from rlx.run.folder import METRICS_FILE, RunFolder


class MetricsLog(Stateful):
    """A checkpoint notes how long each file is. Opening cuts them back to that, so no step shows twice."""

    saved = ("_sizes", "latest")

    def __init__(self, folder: RunFolder, config: Config) -> None:
        self._root = folder.path
        self._config = config
        self._seeds = config.seed_list
        self._folders = folder.seed_folders(self._seeds)
        self._event_files: dict[Path, events.EventFile] = {}
        self._sizes: dict[str, int] = {}
        self.latest: list[dict[str, float]] = [{} for _ in self._seeds]

    def open(self) -> None:
        for file in self._files():
            if (size := self._sizes.get(self._name(file))) is None:
                file.unlink()
            elif size < file.stat().st_size:
                os.truncate(file, size)
        for folder, positions in self._folders.items():
            folder.mkdir(exist_ok=True)
            if not (folder / METRICS_FILE).exists():
                (folder / METRICS_FILE).write_text("seed,step,tag,value\n")
            self._event_files[folder] = events.EventFile(folder, self._hyperparameters(positions[0]))

    def add(self, step: int, metrics: dict[str, Array], included: Array) -> None:
        """Log the included seeds. Where they share a folder, TensorBoard gets their mean."""
        columns = {tag: values.tolist() for tag, values in metrics.items()}
        for folder, positions in self._folders.items():
            lines: list[str] = []
            by_tag: dict[str, list[float]] = {}
            for position in filter(included.item, positions):
                for tag, values in columns.items():
                    if math.isfinite(value := values[position]):
                        self.latest[position][tag] = value
                        by_tag.setdefault(tag, []).append(value)
                        lines.append(f"{self._seeds[position]},{step},{tag},{value:.9g}\n")
            if lines:
                with (folder / METRICS_FILE).open("a") as file:
                    file.writelines(lines)
                self._event_files[folder].add({step: {tag: fmean(values) for tag, values in by_tag.items()}})

    def settle(self) -> None:
        """Get the files safely on disk, before a checkpoint that counts on them."""
        for path in self._files():
            with path.open("ab") as file:
                os.fsync(file.fileno())
                self._sizes[self._name(path)] = file.tell()

    def _files(self) -> list[Path]:
        patterns = (METRICS_FILE, events.PATTERN)
        return [file for folder in self._folders for pattern in patterns for file in folder.glob(pattern)]

    def _name(self, file: Path) -> str:
        return file.relative_to(self._root).as_posix()

    def _hyperparameters(self, position: int) -> dict[str, Any]:
        settings = flatten(self._config.model_dump(exclude={"names", "overrides", "run_dir", "log", "checkpoint"}))
        shown = {key: value for key, value in settings.items() if not key.endswith("_target_")}
        return self._config.names | shown | {"seed": self._seeds[position]}
