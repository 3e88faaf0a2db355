"""Running one job of a sweep, such that its failure is on disk and stops no other."""

import traceback
from typing import Any

from rlx.run.folder import FolderInUse, RunFolder
from rlx.run.progress import Progress
from rlx.run.result import RunResult
from rlx.run.training import resume_run


def run_job(folder: RunFolder, changes: dict[str, Any], progress: Progress, cores: int) -> RunResult:
    try:
        return resume_run(folder.path, changes, progress, cores)
    except FolderInUse:
        return result_of(folder)
    except Exception, SystemExit:
        folder.error_file.write_text(traceback.format_exc(), "utf-8")
        return result_of(folder)


def result_of(folder: RunFolder) -> RunResult:
    config, _ = folder.read_config()
    return RunResult(folder.path, folder.summaries(config.seed_list))
