"""One TensorBoard run for each job, with the mean over its seeds and a band.

It is derived from metrics.csv alone, so it needs no checkpoint, and can be deleted and made again.
"""

import shlex
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from rlx.config.schema import Config
from rlx.run.logs.charts import BANDED, SEED_COUNT, band_tags
from rlx.run.logs.events import EventFile, event_files
from rlx.run.logs.means import Means, read_means
from rlx.run.logs.place import Place
from rlx.run.result import RunResult
from rlx.run.storage.folder import LOCK_FILE, OVERVIEW_FOLDER, SUMMARY_FILE, SWEEP_FILE, RunFolder

_SHORTEST_WAIT = 5  # Seconds. TensorBoard looks no more often.
_WAIT_PER_COST = 100

type Points = dict[int, dict[str, float]]


class Overview:
    def __init__(self, run: RunFolder, config: Config) -> None:
        self._place = Place(run, config)
        # A lone seed is its own overview.
        self._is_wanted = self._place.is_job or config.seeds > 1
        self._file: EventFile | None = None
        self._written: Points = {}
        self._banded: set[str] | None = None
        self._started = 0.0
        self._due_at = 0.0

    def is_due(self) -> bool:
        return self._is_wanted and time.monotonic() >= self._due_at

    def update(self, summaries: list[dict[str, Any]]) -> None:
        """Show all that the run has logged. Call it between steps, with the run's own summaries."""
        start = time.monotonic()
        if self._is_wanted and not self._is_left_to_pool():
            self._try_to_draw(summaries)
        now = time.monotonic()
        self._due_at = now + max(_SHORTEST_WAIT, _WAIT_PER_COST * (now - start))

    def _is_left_to_pool(self) -> bool:
        """Many short jobs would each read all the others. The last of them will still show everything."""
        if not self._place.is_pooled or time.time() - self._drawn_at() > _SHORTEST_WAIT:
            return False
        last, config = next(self._place.pool(backwards=True))
        return last != self._place.run and not RunResult(last.path, last.summaries(config.seed_list)).is_over

    def _drawn_at(self) -> float:
        return _newest(event_files(self._place.folder))

    def _try_to_draw(self, summaries: list[dict[str, Any]]) -> None:
        try:
            self._draw(summaries)
        except OSError:  # A view is not worth stopping a run for. The next try starts a whole new file.
            self._file = None

    def _draw(self, summaries: list[dict[str, Any]]) -> None:
        place = self._place
        place.folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(place.folder / LOCK_FILE):
            means = read_means(
                (run, summaries if run == place.run else run.summaries(config.seed_list))
                for run, config in place.pool()
            )
            points, seconds = _points(means), _seconds(means)
            only_grew = list(points.items())[: len(self._written)] == list(self._written.items())
            if self._file is None or self._file.is_superseded or not only_grew:
                self._file = EventFile(place.folder, place.settings(), place.folder.name)
                self._file.supersede_others()
                self._written, self._banded = {}, None
                self._started = time.time() - max(seconds.values(), default=0)
            if (banded := means.curves.keys() & BANDED) != self._banded:
                self._file.add_bands(banded)
            fresh = {step: scalars for step, scalars in points.items() if step not in self._written}
            self._file.add(fresh, {step: self._started + seconds[step] for step in fresh})
            self._written, self._banded = points, banded

    def catch_up(self) -> None:
        """For a run that is not running: one that was killed, never started, or was stored with no overview."""
        run, seeds = self._place.run, self._place.config.seed_list
        if self._is_wanted and self._drawn_at() <= _newest(folder / SUMMARY_FILE for folder in run.seed_folders(seeds)):
            self._try_to_draw(run.summaries(seeds))


def has_overview(path: Path) -> bool:
    """A sweep that has just started has one too: TensorBoard waits for the folder."""
    return (path / SWEEP_FILE).exists() or (path / OVERVIEW_FOLDER).is_dir()


def view_command(path: Path, each_seed: bool = False) -> str:
    shown = path / OVERVIEW_FOLDER if has_overview(path) and not each_seed else path
    return f"tensorboard --logdir {shlex.quote(str(shown))}"


def _newest(files: Iterable[Path]) -> float:
    newest = 0.0
    for file in files:
        with suppress(FileNotFoundError):
            newest = max(newest, file.stat().st_mtime)
    return newest


def _points(means: Means) -> Points:
    points: Points = {step: {SEED_COUNT: count} for step, count in means.seeds.items()}
    for tag, (steps, values, errors) in means.curves.items():
        lines = {tag: values}
        if tag in BANDED:
            lines |= zip(band_tags(tag), (values - errors, values + errors), strict=True)
        for name, line in lines.items():
            for step, value in zip(steps.tolist(), line.tolist(), strict=True):
                points[step][name] = value
    return points


def _seconds(means: Means) -> dict[int, float]:
    """How long training took to reach each step, for TensorBoard's axis of relative time."""
    steps, clock = list(means.seeds), means.curves.get("perf/seconds")
    return dict(zip(steps, np.interp(steps, *(clock[:2] if clock else ([0], [0]))).tolist(), strict=True))
