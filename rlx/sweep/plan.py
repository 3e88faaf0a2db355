"""A sweep is a folder of runs. All are checked and written down first, so running one is resuming it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from omegaconf import DictConfig

from rlx.config.catalog import Catalog
from rlx.config.compose import compose, config_errors, for_hydra, is_for_hydra, parse
from rlx.config.schema import Config
from rlx.config.validate import check_config
from rlx.core.errors import UsageError
from rlx.core.imports import importing_from
from rlx.run.archive import FORMAT
from rlx.run.build import build
from rlx.run.folder import SWEEP_FILE, RunFolder, read_yaml, safe_name, write_yaml

MAX_JOBS = 10_000


@dataclass(frozen=True)
class Job:
    config: Config
    label: str  # The overrides that set it apart.
    memory: int
    disk: int


@dataclass(frozen=True)
class Sweep:
    path: Path
    launcher: dict[str, Any] | None  # None for rlx's own, which uses this machine's cores.
    memory: int  # What the largest job needs.

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_yaml(path / SWEEP_FILE)
        return cls(path, content["launcher"], content["memory"])

    def write(self) -> None:
        content = {"launcher": self.launcher, "memory": self.memory}
        write_yaml(self.path / SWEEP_FILE, content | {"about": {"format": FORMAT}})

    def add(self, number: int, job: Job, working_directory: Path) -> RunFolder:
        folder = RunFolder(self.path / safe_name(f"{number}_{job.label}").rstrip("_"))
        folder.path.mkdir(exist_ok=True)
        folder.write_config(job.config, working_directory)
        return folder

    def jobs(self) -> list[RunFolder]:
        paths = (path for path in self.path.iterdir() if re.match(r"\d+(_|$)", path.name))
        folders = [RunFolder(path) for path in paths if (path / "config.yaml").exists()]
        return sorted(folders, key=lambda folder: int(folder.path.name.partition("_")[0]))


def expand(overrides: Sequence[str], config: DictConfig, catalog: Catalog) -> list[tuple[list[str], str]]:
    """Each job's overrides and label. The command line beats the grid in `hydra.sweeper.params`."""
    grid = [f"{key}={values}" for key, values in (config.hydra.sweeper.params or {}).items()]
    lines = [line.lstrip("+") for line in (*grid, *overrides) if not is_for_hydra(line)]
    for_hydra(lines, catalog)
    by_key = {override.key_or_group: override for override in parse(lines)}
    swept = {key: override for key, override in by_key.items() if override.is_sweep_override()}
    for override in swept.values():
        if not override.is_discrete_sweep():
            raise UsageError(f"{override.input_line} is no list of values. Add hydra/sweeper=optuna to search it.")
    sizes = (sum(1 for _ in zip(range(MAX_JOBS + 1), o.sweep_string_iterator(), strict=False)) for o in swept.values())
    if math.prod(sizes) > MAX_JOBS:
        raise UsageError(f"The sweep has more than {MAX_JOBS:,} jobs. Split it, or use seeds=N for seeds.")
    with config_errors():
        (jobs,) = BasicSweeper.split_arguments(list(by_key.values()), max_batch_size=None)
    return [(job, " ".join(line for line in job if line.partition("=")[0] in swept)) for job in jobs]


def check_job(overrides: Sequence[str], label: str, catalog: Catalog, *, is_remote: bool) -> Job:
    """Build the job and let it go, which finds every mistake that a start would."""
    try:
        config = check_config(compose(overrides, catalog))
        with importing_from(Path.cwd()):
            # A cluster's GPUs are not on the machine that submits to it.
            parts = build(config.model_copy(update={"device": "cpu"}) if is_remote else config)
    except UsageError as error:
        raise UsageError(f"In the job {label}: {error}" if label else str(error)) from error
    # `auto` is left for the machine that runs the job to decide.
    plain = parts.config.model_copy(update={"device": config.device, "threads": config.threads})
    return Job(plain, label, parts.algorithm.nbytes(), parts.disk_needed)
