"""Starting and resuming a sweep."""

import itertools
import textwrap
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig

from rlx.config.catalog import Catalog
from rlx.config.compose import split_run_dir
from rlx.config.schema import ENDINGS, TRIALS_KEY
from rlx.config.validate import check_options
from rlx.core.errors import UsageError
from rlx.core.imports import import_extra
from rlx.run.changes import apply_changes, kept_horizons, refuse_budget_below
from rlx.run.logs.overview import view_command
from rlx.run.logs.progress import Progress
from rlx.run.logs.trackers import check_trackers, tracker_warnings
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
from rlx.sweep.plan import Job, SearchResult, Sweep, check_job, expand, threads_asked
from rlx.sweep.queue import JobQueue

if TYPE_CHECKING:
    from rlx.sweep.search import SearchPlan

_TRIALS_IN_A_BATCH = 2


@dataclass(frozen=True)
class SweepResult:
    path: Path
    jobs: list[RunFolder]
    signal: int | None = None
    search: SearchResult | None = None


def start_sweep(
    overrides: Sequence[str], config: DictConfig, catalog: Catalog, most_jobs: int | None, progress: Progress
) -> SweepResult:
    """`config` is the composition that all jobs share, with Hydra's section."""
    run_dir, overrides = split_run_dir(overrides)
    run_dir = run_dir or config.get("run_dir")
    check_unused(run_dir)
    launcher = plugins.launcher_of(config)
    plan = _search_plan(overrides, config, catalog)
    if plan:
        jobs = [check_job(job, "", catalog, launcher) for job in plan.ends()]
        plan.threads = max(threads_asked(job.config) for job in jobs)
        plan.check_study()
    else:
        jobs = [check_job(job, label, catalog, launcher) for job, label in expand(overrides, config, catalog)]
    # A finished job keeps one checkpoint, and one in progress two.
    check_disk(run_dir, sum(job.disk for job in jobs) // 2 + max(job.disk for job in jobs))

    names = None if plan else [job.folder_name(number) for number, job in enumerate(jobs)]
    memory, search = max(job.memory for job in jobs), plan.model_dump(mode="json") if plan else None
    sweep = Sweep(create_folder(run_dir, _name(jobs)), launcher, memory, names, search)
    with sole_writer(sweep.path):
        if (sweep.path / SWEEP_FILE).exists():
            raise UsageError(f"Another sweep has just taken {sweep.path}. Choose another run_dir.")
        sweep.write({name: as_stored(job.config, Path.cwd()) for name, job in zip(names or [], jobs, strict=False)})
        if plan:
            return _search(sweep, {}, most_jobs, progress)
        return _run(sweep, sweep.jobs(), most_jobs, progress)


def resume_sweep(path: Path, changes: dict[str, Any], most_jobs: int | None, progress: Progress) -> SweepResult:
    with sole_writer(path):
        if (sweep := Sweep.open(path)).search:
            return _search(sweep, changes, most_jobs, progress)
        if unfinished := _reopen(sweep, sweep.jobs(), changes, progress):
            return _run(sweep, unfinished, most_jobs, progress)
        progress.say(f"{path} has nothing left to do. To extend it, raise steps=.")
        return SweepResult(path, sweep.jobs())


def _reopen(sweep: Sweep, folders: list[RunFolder], changes: dict[str, Any], progress: Progress) -> list[RunFolder]:
    """Returns those of the jobs that have work to do. All have the changes before any runs, so none is left behind."""
    unfinished, configs, remarks = [], {}, {}
    for folder in folders:
        config, working_directory = folder.read_config()
        changed, result = apply_changes(config, changes), result_of(folder)
        owes_trackers = changed.log.to and (changed.log.to != config.log.to or tracker_warnings(folder))
        is_same = all(getattr(changed, key) == getattr(config, key) for key in (*ENDINGS, "callbacks"))
        if result.is_over and is_same and not owes_trackers:
            continue
        Checkpoints(folder.path).refuse_if_deleted()
        check_trackers(changed)
        if changed.budget and config.budget and changed.budget < config.budget:
            done = "episodes" if config.unit == "episodes" else "steps"
            refuse_budget_below(max(summary.get(done, 0) for summary in result.summaries), changed)
        unfinished.append(folder)
        if changed != config:
            configs[folder.path.name] = as_stored(changed, working_directory)
            remarks[kept_horizons(config, changed)] = True
    if unfinished:
        sweep.write(configs)
    for remark in filter(None, remarks):
        progress.say(remark)
    return unfinished


def _run(sweep: Sweep, folders: list[RunFolder], most_jobs: int | None, progress: Progress) -> SweepResult:
    for folder in folders:
        folder.error_file.unlink(missing_ok=True)
    threads = max(threads_asked(folder.read_config()[0]) for folder in folders)
    signal = _work_through(sweep, JobQueue(folders), threads, most_jobs, progress)
    return SweepResult(sweep.path, sweep.jobs(), signal)


def _search_plan(overrides: Sequence[str], config: DictConfig, catalog: Catalog) -> SearchPlan | None:
    if (sweeper := config.hydra.runtime.choices["hydra/sweeper"]) == "basic":
        return None
    if sweeper != "optuna":
        raise UsageError(f"rlx does not run hydra/sweeper={sweeper}. Use hydra/sweeper=optuna.")
    import_extra("optuna", "A search", "optuna")
    from rlx.sweep.search import SearchPlan

    return SearchPlan.of(overrides, config, catalog)


def _search(sweep: Sweep, changes: dict[str, Any], most_jobs: int | None, progress: Progress) -> SweepResult:
    import_extra("optuna", "A search", "optuna")
    from rlx.sweep.search import Search, SearchPlan

    plan = check_options(SearchPlan, sweep.search or {}, f"{SWEEP_FILE}'s search.")
    for_runs = plan.change(changes)
    sweep = replace(sweep, search=plan.model_dump(mode="json"))
    search, signal = Search(sweep, plan, progress), None
    _reopen(sweep, search.unfinished(), for_runs, progress)
    if search.size:
        sweep.write({})
        most_jobs = most_jobs or plan.settings.n_jobs or (_TRIALS_IN_A_BATCH if sweep.launcher else None)
        signal = _work_through(sweep, search, plan.threads, most_jobs, progress)
    else:
        progress.say(f"{sweep.path} has nothing left to do. To extend it, raise {TRIALS_KEY}=.")
    return SweepResult(sweep.path, sweep.jobs(), signal, search.result())


def _work_through(sweep: Sweep, jobs: JobQueue, threads: int, most_jobs: int | None, progress: Progress) -> int | None:
    """Returns the signal that cut the sweep short, if one did."""
    is_search = sweep.search is not None
    what = f"{jobs.size} {'trial' if is_search else 'job'}(s)"
    watch = f"Watch it with {view_command(sweep.path)}"
    if sweep.launcher:
        progress.say(f"Running {what} through {sweep.launcher['name']}, in {sweep.path}\n{watch}")
        _launch(sweep, jobs, most_jobs if is_search else None, progress)
        return None
    at_once, cores = share_machine(jobs.size, threads, sweep.memory, most_jobs)
    progress.say(f"Running {what}, {at_once} at a time, in {sweep.path}\n{watch}")
    signal = run_locally(jobs, at_once, cores, progress, is_search)
    progress.close()
    return signal


def _launch(sweep: Sweep, jobs: JobQueue, batch_size: int | None, progress: Progress) -> None:
    while batch := list(itertools.islice(iter(jobs.take, None), batch_size)):
        try:
            plugins.launch(sweep, batch)
        except Exception as error:
            # As when a job is cancelled or killed. The folders still tell how each one stands.
            (details := sweep.path / "error.txt").write_text(traceback.format_exc(), "utf-8")
            progress.say(f"The launcher stopped waiting: {textwrap.shorten(str(error), 200)} Details: {details}")
        for folder in batch:
            progress.say(f"{folder.path.name}: {jobs.end(folder)}")
        if not any(folder.error_file.exists() or result_of(folder).is_over for folder in batch):
            return  # The launcher itself is failing, or the whole batch was cancelled.


def _name(jobs: list[Job]) -> str:
    names = {run_name(job.config) for job in jobs}
    return jobs[0].config.names.get("experiment") or (f"{names.pop()}_sweep" if len(names) == 1 else "sweep")
