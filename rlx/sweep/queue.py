"""What a runner of jobs asks of a sweep."""

from collections.abc import Sequence

from rlx.run.storage.folder import RunFolder
from rlx.sweep.job import result_of


class JobQueue:
    """A list of jobs that are on disk. A search makes its own as they are taken."""

    def __init__(self, folders: Sequence[RunFolder]) -> None:
        self.size = len(folders)
        self._waiting = iter(folders)

    def take(self) -> RunFolder | None:
        return next(self._waiting, None)

    def should_stop(self, folder: RunFolder, evaluation: int, value: float) -> bool:
        """Asked with the mean return of each evaluation of a job, where the runner is told to watch them."""
        return False

    def end(self, folder: RunFolder) -> str:
        """The job's process is over. Returns how it went, in a word or two."""
        result = result_of(folder)
        if folder.error_file.exists() or result.failures:
            return "failed"
        return f"return {result.objective:.2f}" if result.is_over else "stopped"
