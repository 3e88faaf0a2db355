"""Running one job of a sweep, such that its failure is on disk and stops no other."""

import traceback
from collections.abc import Iterable
from typing import Any

from rlx.run.logs.progress import Progress
from rlx.run.result import RunResult
from rlx.run.storage.folder import FolderInUse, RunFolder
from rlx.run.training import resume_run


def run_job(folder: RunFolder, progress: Progress, cores: int, callbacks: Iterable[Any] = ()) -> RunResult:
    try:
        result = resume_run(folder.path, {}, progress, cores, callbacks)
        if result.error:
            raise result.error
    except FolderInUse:
        return result_of(folder)
    except Exception, SystemExit:
        folder.error_file.write_text(traceback.format_exc(), "utf-8")
        return result_of(folder)
    return result


def result_of(folder: RunFolder) -> RunResult:
    config, _ = folder.read_config()
    return RunResult(folder.path, folder.summaries(config.seed_list))
