"""Starting and resuming a run. All that can be refused is refused before anything is written."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from rlx.config.schema import Config
from rlx.core.errors import Halted, UsageError, describe
from rlx.core.imports import importing_from
from rlx.run.build import Parts, build
from rlx.run.callbacks import Callbacks
from rlx.run.changes import apply_changes, for_this_machine, kept_horizons, refuse_budget_below
from rlx.run.init import initialise
from rlx.run.interrupts import Interrupts
from rlx.run.logs.progress import Progress
from rlx.run.logs.trackers import check_trackers, tracking
from rlx.run.loop import Loop
from rlx.run.process_state import ProcessState
from rlx.run.result import RunResult
from rlx.run.storage.checkpoints import Checkpoints
from rlx.run.storage.folder import (
    RunFolder,
    check_disk,
    check_unused,
    create_folder,
    explaining_write_errors,
    run_name,
    sole_writer,
)

log = logging.getLogger("rlx")

_AFTER_A_FULL_DISK = "The last checkpoint is intact. Free some space, then continue with rlx resume."


def start_run(config: Config, progress: Progress, callbacks: Iterable[Any] = ()) -> RunResult:
    """`callbacks` are called after those that the config names."""
    check_unused(config.run_dir)
    check_trackers(config)
    with importing_from(Path.cwd()):
        parts = build(config)
        hooks, remark = Callbacks(parts.config, callbacks), initialise(parts)
        check_disk(config.run_dir, parts.disk_needed)
        with _started(parts) as process:
            folder = RunFolder(create_folder(config.run_dir, run_name(config)))
            with sole_writer(folder.path):
                if folder.config_file.exists():
                    raise UsageError(f"Another run has just taken {folder.path}. Choose another run_dir.")
                folder.write_config(parts.config, Path.cwd())
                return _run(parts, hooks, folder, Path.cwd(), process, progress, [remark])


def resume_run(
    path: Path, changes: dict[str, Any], progress: Progress, cores: int | None = None, callbacks: Iterable[Any] = ()
) -> RunResult:
    """Go on from the newest checkpoint or, where there is none yet, from the start."""
    folder = RunFolder(path)
    folder.read_config()  # So that no lock file is left in a folder that is not a run.
    with sole_writer(path):
        stored, working_directory = folder.read_config()
        config = apply_changes(stored, changes)
        result = RunResult(path, folder.summaries(config.seed_list))
        if result.is_over and config == stored:
            progress.say(f"{path} has nothing left to do. To extend it, raise steps=.")
            if config.log.to:
                with _logging_to(folder, progress), tracking(folder, config, working_directory):
                    pass  # They are sent whatever they have missed.
            return result
        check_trackers(config)
        (checkpoints := Checkpoints(path)).refuse_if_deleted()
        with importing_from(working_directory):
            parts = build(for_this_machine(config), cores)
            hooks = Callbacks(parts.config, callbacks)
            remarks = [None if checkpoints.exist() else initialise(parts), kept_horizons(stored, config)]
            with _started(parts) as process:
                check_disk(config.run_dir, parts.disk_needed - checkpoints.nbytes())
                return _run(parts, hooks, folder, working_directory, process, progress, remarks)


@contextmanager
def _started(parts: Parts) -> Iterator[ProcessState]:
    """In this order, so that the environments start, and are replayed, with the arithmetic that they train with."""
    with ProcessState(parts.config, parts.algorithm.torch_users) as process, parts.algorithm:
        yield process


def _run(
    parts: Parts,
    callbacks: Callbacks,
    folder: RunFolder,
    working_directory: Path,
    process: ProcessState,
    progress: Progress,
    remarks: list[str | None],
) -> RunResult:
    config = parts.config
    with explaining_write_errors(folder.path, _AFTER_A_FULL_DISK), _logging_to(folder, progress):
        interrupts = Interrupts()
        loop = Loop(parts, callbacks, folder, working_directory, process, progress, interrupts)
        loop.load_checkpoint()
        refuse_budget_below(parts.algorithm.steps, config, slack=parts.algorithm.stride)
        # The trackers end last, so that Ctrl-C need not wait for them.
        with ExitStack() as trackers, interrupts:
            loop.open()  # First, so that a longer budget never stands beside summaries that say `finished`.
            folder.write_config(config, working_directory)
            folder.error_file.unlink(missing_ok=True)
            for line in filter(None, (_headline(parts, folder), *remarks)):
                log.info(line)
                progress.say(line)
            log.info(f"Overrides: {' '.join(config.overrides) or 'none'}")
            trackers.enter_context(tracking(folder, config, working_directory))
            result = _run_loop(loop, folder)
    return result if result.is_over or result.error else RunResult(folder.path, result.summaries, interrupts.received)


def _run_loop(loop: Loop, folder: RunFolder) -> RunResult:
    try:
        with explaining_write_errors(folder.path, _AFTER_A_FULL_DISK):
            return RunResult(folder.path, loop.run())
    except Halted:
        raise
    except UsageError as error:
        loop.record_error(str(error).removesuffix("."))
        raise
    except (Exception, SystemExit) as error:
        log.exception("The run stopped on an error.")
        return RunResult(folder.path, loop.record_error(describe(error)), error=error)


def _headline(parts: Parts, folder: RunFolder) -> str:
    config, steps = parts.config, parts.algorithm.steps
    seeds = f"seed {config.seed}" if config.seeds == 1 else f"seeds {config.seed}–{config.seed_list[-1]}"
    workers = (pool := parts.evaluator.task.workers) and pool.running
    threads = f"{config.threads} thread(s)" + f", {workers} workers" * bool(workers)
    return (
        f"Training {config.names['algo']} on {parts.evaluator.task.name}{f' from step {steps:,}' if steps else ''}: "
        f"{seeds}, {config.device}, {threads}, in {folder.path}"
    )


@contextmanager
def _logging_to(folder: RunFolder, progress: Progress) -> Iterator[None]:
    file = logging.FileHandler(folder.log_file, encoding="utf-8")
    file.handleError = lambda record: None  # type: ignore[method-assign]
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.setLevel(logging.INFO)
    log.propagate = False
    log.handlers = [file, progress]
    try:
        yield
    except Exception:
        log.exception("The run stopped on an error.")
        raise
    finally:
        log.handlers, log.propagate = [], True
        progress.close()
        with suppress(OSError):  # A full disk has been reported already.
            file.close()
