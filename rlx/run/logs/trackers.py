"""`log.to`: each tracker is fed by a process of its own, so whatever becomes of it, the run goes on."""

import importlib.util
import logging
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rlx.config.schema import Config
from rlx.core.errors import describe, missing_extra
from rlx.run.logs import tracker_feed
from rlx.run.storage.folder import RunFolder

log = logging.getLogger(__name__)

PATIENCE = 30  # Seconds that a tracker may take over one call, once the run has ended.


def check_trackers(config: Config) -> None:
    """The clients take seconds to import, so they are only looked for."""
    for name in config.log.to:
        found = importlib.util.find_spec(name)
        if found is None or found.origin is None:  # The latter is a folder, such as the one that wandb writes.
            raise missing_extra(f"log.to=[{name}]", name)


@contextmanager
def tracking(folder: RunFolder, config: Config, working_directory: Path) -> Iterator[None]:
    """While it lasts, the trackers follow the run's metrics.csv. At its end they are sent the rest."""
    feeds = [_Feed(name, folder, working_directory) for name in dict.fromkeys(config.log.to)]
    try:
        yield
    finally:
        for feed in feeds:
            feed.end()
        for feed in feeds:
            feed.wait()


def tracker_warnings(folder: RunFolder) -> list[str]:
    """Of the trackers that failed when the run was last at work."""
    return [file.read_text("utf-8") for file in sorted(folder.trackers.glob("*.warning"))]


class _Feed:
    def __init__(self, name: str, folder: RunFolder, working_directory: Path) -> None:
        self._name, self._folder = name, folder
        self._output, self._warning = (folder.trackers / f"{name}.{suffix}" for suffix in ("log", "warning"))
        self._process: subprocess.Popen[bytes] | None = None
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        try:
            folder.trackers.mkdir(exist_ok=True)
            self._warning.unlink(missing_ok=True)
            with self._output.open("wb") as output:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", tracker_feed.__name__, name, folder.path.resolve(), str(PATIENCE)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=output,
                    bufsize=0,
                    # A local store is found relative to it, wherever the run is resumed from.
                    cwd=working_directory if working_directory.is_dir() else None,
                    start_new_session=True,  # Ctrl-C is for the run, which then lets the tracker finish.
                )
        except OSError as error:
            self._warn(describe(error))
        self._watcher.start()

    def end(self) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError), self._process.stdin as line:
                line.write(b"\n")

    def wait(self) -> None:
        self._watcher.join()

    def _watch(self) -> None:
        if self._process and self._process.stdout:
            with self._process.stdout as answer:
                cause = answer.readline().decode(errors="replace").strip()
            if status := self._process.wait():
                is_late = status == tracker_feed.TIMED_OUT
                self._warn(cause or (f"it gave no answer in {PATIENCE} seconds" if is_late else f"status {status}"))

    def _warn(self, cause: str) -> None:
        text = (
            f"The tracker {self._name} failed: {cause.removesuffix('.')}. Training is unaffected, and "
            f"rlx resume {self._folder.path} sends what is missing. Details: {self._output}"
        )
        log.warning(text)
        with suppress(OSError):
            self._warning.write_text(text, "utf-8")
