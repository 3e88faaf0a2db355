"""Hands a sweep's jobs to one of Hydra's launchers, such as submitit's for Slurm."""

import math
import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from rlx.config.catalog import Catalog
from rlx.config.schema import as_typed
from rlx.config.sources import hydra_for
from rlx.run.logs.progress import TerminalProgress
from rlx.run.result import RunResult
from rlx.run.storage.folder import RunFolder
from rlx.sweep.job import run_job
from rlx.sweep.plan import Sweep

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
    folder = as_typed(str(sweep.path.absolute()))
    own = [f"hydra.sweep.dir={folder}", "hydra.sweep.subdir=.", "hydra.output_subdir=null"]
    quiet = ["hydra/job_logging=none", "hydra/hydra_logging=none"]
    overrides = [jobs, *_launcher_overrides(sweep), *own, *quiet]
    with hydra_for(Catalog()) as hydra:
        hydra.multirun("config", _PlannedJob(paths, _cores(sweep)), overrides)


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


def _objective(result: RunResult) -> float:
    """A failed job scores lowest. One that was stopped must not return, or it would count as done."""
    if result.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if result.signal is not None:
        signal.raise_signal(result.signal)  # Now that the job is saved, submitit may requeue it.
        os._exit(128 + result.signal)
    return -math.inf if math.isnan(result.objective) else result.objective
