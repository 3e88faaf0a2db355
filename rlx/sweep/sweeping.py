"""Starting and resuming a sweep."""

import textwrap
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from rlx.config.catalog import Catalog
from rlx.config.compose import expand_globs, parse, split_run_dir
from rlx.config.schema import ENDINGS
from rlx.core.errors import UsageError
from rlx.run.changes import apply_changes, kept_horizons, refuse_budget_below
from rlx.run.logs.progress import Progress
from rlx.run.storage.checkpoints import Checkpoints
from rlx.run.storage.folder import (
    SWEEP_FILE,
    RunFolder,
    as_stored,
    check_disk,
    check_unused,
    create_folder,
    run_name,
    sole_writer,
)
from rlx.sweep import plugins
from rlx.sweep.job import result_of
from rlx.sweep.local import run_locally, share_machine
from rlx.sweep.plan import Job, Sweep, check_job, expand


@dataclass(frozen=True)
class SweepResult:
    path: Path
    jobs: list[RunFolder]
    signal: int | None = None


def start_sweep(
    overrides: Sequence[str], config: DictConfig, catalog: Catalog, most_jobs: int | None, progress: Progress
) -> SweepResult:
    """`config` is the composition that all jobs share, with Hydra's section."""
    run_dir, overrides = split_run_dir(overrides)
    run_dir = run_dir or config.get("run_dir")
    check_unused(run_dir)
    launcher = plugins.launcher_of(config)
    is_grid = config.hydra.runtime.choices["hydra/sweeper"] == "basic"
    planned = expand(overrides, config, catalog) if is_grid else _ends_of_search(overrides, config, catalog)
    jobs = [check_job(job, label, catalog, launcher) for job, label in planned]
    # A finished job keeps one checkpoint, and one in progress two.
    check_disk(run_dir, sum(job.disk for job in jobs) // 2 + max(job.disk for job in jobs))

    names = [job.folder_name(number) for number, job in enumerate(jobs)] if is_grid else None
    sweep = Sweep(create_folder(run_dir, _name(jobs)), launcher, max(job.memory for job in jobs), names)
    with sole_writer(sweep.path):
        if (sweep.path / SWEEP_FILE).exists():
            raise UsageError(f"Another sweep has just taken {sweep.path}. Choose another run_dir.")
        sweep.write({name: as_stored(job.config, Path.cwd()) for name, job in zip(names or [], jobs, strict=False)})
        if not is_grid:
            progress.say(f"Searching, in {sweep.path}")
            plugins.search(sweep, overrides, config, catalog)
            return SweepResult(sweep.path, sweep.jobs())
        return _run(sweep, sweep.jobs(), most_jobs, progress)


def resume_sweep(path: Path, changes: dict[str, Any], most_jobs: int | None, progress: Progress) -> SweepResult:
    with sole_writer(path):
        sweep, unfinished, configs, remarks = Sweep.open(path), [], {}, {}
        for folder in sweep.jobs():
            config, working_directory = folder.read_config()
            changed, result = apply_changes(config, changes), result_of(folder)
            if result.is_over and all(getattr(changed, key) == getattr(config, key) for key in ENDINGS):
                continue
            Checkpoints(folder.path).refuse_if_deleted()
            if changed.budget and config.budget and changed.budget < config.budget:
                done = "episodes" if config.unit == "episodes" else "steps"
                refuse_budget_below(max(summary.get(done, 0) for summary in result.summaries), changed)
            unfinished.append(folder)
            if changed != config:
                configs[folder.path.name] = as_stored(changed, working_directory)
                remarks[kept_horizons(config, changed)] = True
        if not unfinished:
            progress.say(f"{path} has nothing left to do. To extend it, raise steps=.")
            return SweepResult(path, sweep.jobs())
        # Every job has the changes before any runs, so an interruption leaves none behind.
        sweep.write(configs)
        for remark in filter(None, remarks):
            progress.say(remark)
        return _run(sweep, unfinished, most_jobs, progress)


def _run(sweep: Sweep, folders: list[RunFolder], most_jobs: int | None, progress: Progress) -> SweepResult:
    for folder in folders:
        folder.error_file.unlink(missing_ok=True)
    if sweep.launcher:
        progress.say(f"Running {len(folders)} job(s) through {sweep.launcher['name']}, in {sweep.path}")
        try:
            plugins.launch(sweep, folders)
        except Exception as error:
            # As when a job is cancelled or killed. The folders still tell how each one stands.
            (details := sweep.path / "error.txt").write_text(traceback.format_exc(), "utf-8")
            progress.say(f"The launcher stopped waiting: {textwrap.shorten(str(error), 200)} Details: {details}")
        return SweepResult(sweep.path, sweep.jobs())
    configs = [folder.read_config()[0] for folder in folders]
    threads = max(1 if config.threads == "auto" else config.threads for config in configs)
    at_once, cores = share_machine(len(folders), threads, sweep.memory, most_jobs)
    progress.say(f"Running {len(folders)} job(s), {at_once} at a time, in {sweep.path}")
    signal = run_locally(folders, at_once, cores, progress)
    progress.close()
    return SweepResult(sweep.path, sweep.jobs(), signal)


def _ends_of_search(overrides: Sequence[str], config: DictConfig, catalog: Catalog) -> list[tuple[list[str], str]]:
    """A search has no list of jobs to check, so check the two at the ends of all its ranges."""
    space = [f"{key}={values}" for key, values in (config.hydra.sweeper.get("params") or {}).items()]
    ends: tuple[list[str], list[str]] = [], []
    for override in parse(expand_globs([*space, *overrides], catalog)):
        value: Any = override.value()
        if override.is_interval_sweep():
            choices = [value.start, value.end]
        else:
            choices = list(override.sweep_string_iterator()) if override.is_sweep_override() else []
        for job, end in zip(ends, (0, -1), strict=True):
            job.append(f"{override.key_or_group}={choices[end]}" if choices else str(override.input_line))
    return [(job, "") for job in ends]


def _name(jobs: list[Job]) -> str:
    names = {run_name(job.config) for job in jobs}
    return jobs[0].config.names.get("experiment") or (f"{names.pop()}_sweep" if len(names) == 1 else "sweep")
