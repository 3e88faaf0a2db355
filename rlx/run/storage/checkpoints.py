"""The files that a run resumes from."""

import logging
import re
import time
from pathlib import Path

from rlx.core.errors import UsageError
from rlx.core.state import Stateful, restore, snapshot
from rlx.run.storage.archive import DamagedFile, read_archive, write_archive
from rlx.run.storage.folder import policy_file_name

log = logging.getLogger(__name__)

_LEAST_SECONDS_BETWEEN = 10
_MOST_SHARE_OF_TIME = 0.01
_OWN_NAME = re.compile(r"step_([0-9]+)\.npz(\.partial)?")
_NONE_YET = "none_yet"
_NOTHING_LOST = "The policies and metrics are untouched. To train further, start a new run."


class Checkpoints:
    """An unfinished run keeps its two newest checkpoints, so that a damaged one costs only time."""

    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder / "checkpoints"
        self._newest: Path | None = None  # Known to be good.
        self._next_time = time.monotonic() + _LEAST_SECONDS_BETWEEN

    def is_worth_saving(self) -> bool:
        """For `checkpoint.every=auto`: as often as a small share of the time allows."""
        return time.monotonic() >= self._next_time

    def save(self, run: Stateful, step: int, *, is_final: bool) -> None:
        start = time.monotonic()
        self._folder.mkdir(exist_ok=True)
        path = self._folder / f"step_{step}.npz"
        # Clearing first means that the disk never holds more than two.
        self._keep_only(self._newest)
        write_archive(path, snapshot(run))
        (self._folder / _NONE_YET).unlink(missing_ok=True)
        self._newest = path
        if is_final:
            self._keep_only(path)
        self._next_time = start + max((time.monotonic() - start) / _MOST_SHARE_OF_TIME, _LEAST_SECONDS_BETWEEN)

    def load(self, run: Stateful) -> None:
        """Restore the newest good checkpoint. Before the first one, a new run is already the right state."""
        damage: list[DamagedFile] = []
        for path in self._whole_files():
            try:
                with read_archive(path, "checkpoint") as stored:
                    for error in damage:
                        log.warning(f"{error} Going on from {path.name}, which gives the same result.")
                    restore(run, stored)
            except DamagedFile as error:
                damage.append(error)
            else:
                self._newest = path
                return
        if damage:
            raise UsageError(f"{damage[0]} There is no older checkpoint. {_NOTHING_LOST}")

    def exist(self) -> bool:
        return bool(self._whole_files())

    def note_if_none_yet(self) -> None:
        """For a run that fails before its first checkpoint, and leaves its policies."""
        if not self.exist():
            self._folder.mkdir(exist_ok=True)
            (self._folder / _NONE_YET).touch()

    def refuse_if_deleted(self) -> None:
        """Policies are written only after a checkpoint. Starting again from step 0 would overwrite them."""
        has_policies = any(self._folder.parent.glob(f"seed*/{policy_file_name('last')}"))
        if has_policies and not (self.exist() or (self._folder / _NONE_YET).exists()):
            raise UsageError(f"{self._folder} has no checkpoint any more, so the run cannot go on. {_NOTHING_LOST}")

    def nbytes(self) -> int:
        return sum(path.stat().st_size for path in self._own_files())

    def _own_files(self) -> dict[Path, int]:
        """Each with its step. A user's copy has another name, and is left alone."""
        named = ((path, _OWN_NAME.fullmatch(path.name)) for path in self._folder.glob("step_*"))
        return {path: int(name[1]) for path, name in named if name}

    def _whole_files(self) -> list[Path]:
        """The newest first."""
        files = self._own_files()
        return sorted((path for path in files if path.suffix == ".npz"), key=lambda path: -files[path])

    def _keep_only(self, kept: Path | None) -> None:
        for path in self._own_files():
            if path != kept:
                path.unlink()
