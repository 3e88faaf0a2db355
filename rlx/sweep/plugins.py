"""Hands a sweep to Hydra's plugins: a launcher such as submitit's for Slurm, or a sweeper such as Optuna's."""

import math
import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from rlx.config.catalog import Catalog
from rlx.config.compose import for_hydra, is_for_hydra
from rlx.config.schema import as_typed
from rlx.config.sources import hydra_for
from rlx.core.errors import UsageError
from rlx.run.logs.progress import Progress, TerminalProgress
from rlx.run.result import RunResult
from rlx.run.storage.folder import RunFolder
from rlx.sweep.job import run_job
from rlx.sweep.plan import Sweep, check_job

_MOST_REQUEUES = 100


def launcher_of(config: DictConfig) -> dict[str, Any] | None:
    """The chosen launcher's name and settings, or None for the default one."""
    name = config.hydra.runtime.choices["hydra/launcher"]
    if name == "basic":
        return None
    settings: Any = OmegaConf.to_container(config.hydra.launcher)
    if settings.get("max_num_timeout") == 0:
        settings["max_num_timeout"] = _MOST_REQUEUES  # A job that runs out of time goes on in the next slot.
    return {"name": name, "settings": {key: value for key, value in settings.items() if key != "_target_"}}


def launch(sweep: Sweep, folders: list[RunFolder]) -> None:
    """Run jobs that are already on disk, and wait for them."""
    paths = [str(folder.path.absolute()) for folder in folders]
    jobs = "++job=" + ",".join(map(str, range(len(paths))))
    _multirun(sweep, Catalog(), [jobs], _PlannedJob(paths, _cores(sweep)))


def search(sweep: Sweep, overrides: Sequence[str], config: DictConfig, catalog: Catalog) -> None:
    """Let a sweeper choose the jobs, to maximise the final return."""
    lines = for_hydra(overrides, catalog)
    if "direction" in config.hydra.sweeper and not any("hydra.sweeper.direction" in line for line in lines):
        lines.append("hydra.sweeper.direction=maximize")
    fixed = {line.lstrip("+") for line in overrides}
    _multirun(sweep, catalog, lines, _Trial(sweep, catalog, Path.cwd(), fixed))


def _multirun(sweep: Sweep, catalog: Catalog, overrides: list[str], task: Any) -> None:
    folder = as_typed(str(sweep.path.absolute()))
    own = [f"hydra.sweep.dir={folder}", "hydra.sweep.subdir=.", "hydra.output_subdir=null"]
    quiet = ["hydra/job_logging=none", "hydra/hydra_logging=none"]
    hydra_for(catalog).multirun("config", task, [*overrides, *_launcher_overrides(sweep), *own, *quiet])


def _launcher_overrides(sweep: Sweep) -> list[str]:
    if sweep.launcher is None:
        return []
    settings = sweep.launcher["settings"].items()
    return [
        f"hydra/launcher={sweep.launcher['name']}",
        *(f"++hydra.launcher.{k}={as_typed(v)}" for k, v in settings),
    ]


def _cores(sweep: Sweep) -> int:
    return (sweep.launcher["settings"].get("cpus_per_task") or 1) if sweep.launcher else 0


@dataclass(frozen=True)
class _PlannedJob:
    paths: list[str]
    cores: int

    def __call__(self, config: DictConfig) -> float:
        return _objective(run_job(RunFolder(Path(self.paths[config.job])), TerminalProgress(), self.cores))


@dataclass(frozen=True)
class _Trial:
    sweep: Sweep
    catalog: Catalog
    working_directory: Path
    fixed: set[str]

    def __call__(self, config: DictConfig) -> float:
        hydra = HydraConfig.get()
        overrides = [line.lstrip("+") for line in hydra.overrides.task if not is_for_hydra(line)]
        label = " ".join(line for line in overrides if line not in self.fixed)
        terminal = TerminalProgress()
        try:
            job = check_job(overrides, label, self.catalog, None)
        except UsageError as error:
            terminal.say(f"Trial {hydra.job.num} is skipped. {error}")
            return -math.inf
        (folder := RunFolder(self.sweep.path / job.folder_name(hydra.job.num))).path.mkdir(exist_ok=True)
        folder.write_config(job.config, self.working_directory)
        objective = _objective(run_job(folder, Progress(), _cores(self.sweep)))
        terminal.say(f"{folder.path.name}: " + (f"return {objective:.2f}" if objective > -math.inf else "failed"))
        return objective


def _objective(result: RunResult) -> float:
    """A failed job scores lowest. One that was stopped must not return, or it would count as done."""
    if result.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if result.signal is not None:
        signal.raise_signal(result.signal)  # Now that the job is saved, submitit may requeue it.
        os._exit(128 + result.signal)
    return -math.inf if math.isnan(result.objective) else result.objective
