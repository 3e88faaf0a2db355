"""Starting and resuming a run. All that can be refused is refused before anything is written."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlx.config.schema import Config
from rlx.core.errors import UsageError
from rlx.core.imports import importing_from
from rlx.run.build import Parts, build
from rlx.run.changes import apply_changes
from rlx.run.checkpoints import Checkpoints
from rlx.run.folder import RunFolder, check_disk, check_unused, create_folder, run_name, sole_writer
from rlx.run.interrupts import Interrupts
from rlx.run.loop import Loop
from rlx.run.progress import Progress
from rlx.run.result import RunResult

log = logging.getLogger("rlx")


def start_run(config: Config, progress: Progress) -> RunResult:
    check_unused(config.run_dir)
    with importing_from(Path.cwd()):
        parts = build(config)
        check_disk(config.run_dir, parts.disk_needed)
        with parts.algorithm:
            folder = RunFolder(create_folder(config.run_dir, run_name(config)))
            with sole_writer(folder.path):
                if folder.config_file.exists():
                    raise UsageError(f"Another run has just taken {folder.path}. Choose another run_dir.")
                folder.write_config(parts.config, Path.cwd())
                return _run(parts, folder, Path.cwd(), progress)


def resume_run(path: Path, changes: dict[str, Any], progress: Progress, cores: int | None = None) -> RunResult:
    """Go on from the newest checkpoint or, where there is none yet, from the start."""
    folder = RunFolder(path)
    folder.read_config()  # So that no lock file is left in a folder that is not a run.
    with sole_writer(path):
        stored, working_directory = folder.read_config()
        config = apply_changes(stored, changes)
        result = RunResult(path, folder.summaries(config.seed_list))
        if result.is_over and config == stored:
            progress.say(f"{path} has nothing left to do. To extend it, raise steps=.")
            return result
        with importing_from(working_directory):
            parts = build(config, cores)
            with parts.algorithm:
                check_disk(config.run_dir, parts.disk_needed - Checkpoints(path).nbytes())
                return _run(parts, folder, working_directory, progress)


def _run(parts: Parts, folder: RunFolder, working_directory: Path, progress: Progress) -> RunResult:
    config = parts.config
    with _logging_to(folder, progress):
        interrupts = Interrupts()
        loop = Loop(parts, folder, progress, interrupts)
        loop.load_checkpoint()
        if config.budget and (done := parts.algorithm.steps) >= config.budget + parts.algorithm.stride:
            key = "episodes" if config.unit == "episodes" else "steps"
            raise UsageError(f"{key}={config.budget} is below the {done:,} {config.unit} already done.")
        with interrupts:
            loop.open()  # First, so that a longer budget never stands beside summaries that say `finished`.
            folder.write_config(config, working_directory)
            folder.error_file.unlink(missing_ok=True)
            log.info(headline := _headline(parts, folder))
            log.info(f"Overrides: {' '.join(config.overrides) or 'none'}")
            progress.say(headline)
            result = RunResult(folder.path, loop.run())
    return result if result.is_over else RunResult(folder.path, result.summaries, interrupts.received)


def _headline(parts: Parts, folder: RunFolder) -> str:
    config, steps = parts.config, parts.algorithm.steps
    seeds = f"seed {config.seed}" if config.seeds == 1 else f"seeds {config.seed}–{config.seed_list[-1]}"
    return (
        f"Training {config.names['algo']} on {parts.evaluator.task.name}{f' from step {steps:,}' if steps else ''}: "
        f"{seeds}, {config.device}, {config.threads} thread(s), in {folder.path}"
    )


@contextmanager
def _logging_to(folder: RunFolder, progress: Progress) -> Iterator[None]:
    file = logging.FileHandler(folder.log_file, encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.setLevel(logging.INFO)
    log.propagate = False
    log.handlers = [file, progress]
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise UsageError(
                f"Cannot write in {folder.path}: {error.strerror}. The last checkpoint is intact. "
                "Free some space, then continue with rlx resume."
            ) from error
        log.exception("The run stopped on an error.")
        raise
    finally:
        log.handlers, log.propagate = [], True
        progress.close()
        file.close()
