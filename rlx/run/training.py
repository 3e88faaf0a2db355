"""Starting a run. All that can be refused is refused before its folder exists."""

import errno
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rlx.config.schema import Config
from rlx.core.errors import UsageError
from rlx.run.build import Parts, build, importing_from
from rlx.run.folder import RunFolder, check_disk, check_unused, create_folder, run_name, sole_writer
from rlx.run.interrupts import Interrupts
from rlx.run.loop import Loop
from rlx.run.progress import Progress
from rlx.run.result import RunResult

log = logging.getLogger("rlx")


def start_run(config: Config, *, quiet: bool = False) -> RunResult:
    check_unused(config.run_dir)
    with importing_from(Path.cwd()):
        parts = build(config)
        with closing(parts.algorithm.collector):
            check_disk(config.run_dir, 2 * parts.algorithm.nbytes(config.steps))
            folder = RunFolder(create_folder(config.run_dir, run_name(config)))
            with sole_writer(folder.path):
                if folder.config_file.exists():
                    raise UsageError(f"Another run has just taken {folder.path}. Choose another run_dir.")
                folder.write_config(parts.config, Path.cwd())
                return _run(parts, folder, quiet)


def _run(parts: Parts, folder: RunFolder, quiet: bool) -> RunResult:
    config, progress = parts.config, Progress(quiet=quiet)
    with _logging_to(folder, progress), Interrupts() as interrupts:
        loop = Loop(parts, folder, progress, interrupts)
        loop.load_checkpoint()
        seeds = f"seed {config.seed}" if config.seeds == 1 else f"seeds {config.seed}–{config.seed_list[-1]}"
        start = f" from step {parts.algorithm.steps:,}" if parts.algorithm.steps else ""
        headline = (
            f"Training {config.names['algo']} on {parts.evaluator.task.name}{start}: {seeds}, "
            f"{config.device}, {config.threads} thread(s), in {folder.path}"
        )
        log.info(headline)
        progress.announce(headline)
        summaries = loop.run()
    was_cut = any(summary["status"] == "interrupted" for summary in summaries)
    return RunResult(folder.path, summaries, interrupts.received if was_cut else None)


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
