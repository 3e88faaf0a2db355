"""A sweep is a folder of runs. All are checked and written down first, so running one is resuming it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from rlx.config.catalog import Catalog
from rlx.config.compose import compose, config_errors, expand_globs, for_hydra, is_for_hydra, parse
from rlx.config.schema import MACHINE_KEYS, Config, as_typed, flatten
from rlx.config.validate import check_config
from rlx.core.errors import UsageError
from rlx.core.imports import importing_from
from rlx.core.machine import assuming_memory
from rlx.run.build import build, choose_device
from rlx.run.callbacks import Callbacks
from rlx.run.init import initialise
from rlx.run.logs.trackers import check_trackers
from rlx.run.storage.folder import SWEEP_FILE, RunFolder, read_yaml, safe_name, sole_writer, write_yaml
from rlx.run.storage.migrations import FORMAT

MAX_JOBS = 10_000


@dataclass(frozen=True)
class Job:
    config: Config
    label: str  # The overrides that set it apart.
    memory: int
    disk: int

    def folder_name(self, number: int) -> str:
        return safe_name(f"{number}_{self.label}").rstrip("_")


def threads_asked(config: Config) -> int:
    return max((count for count in (config.threads, config.env.get("workers")) if isinstance(count, int)), default=1)


def number_of(job: RunFolder) -> int:
    return int(job.path.name.partition("_")[0])


@dataclass(frozen=True)
class SearchResult:
    ended: int
    left: int
    failed: int
    pruned: list[int]
    best: str | None  # Its overrides.


@dataclass(frozen=True)
class Sweep:
    path: Path
    launcher: dict[str, Any] | None  # None for rlx's own, which uses this machine's cores.
    memory: int  # What the largest job needs.
    names: list[str] | None = None  # Of the jobs' folders. A search has no such list.
    search: dict[str, Any] | None = None  # How a search draws its trials.

    @classmethod
    def open(cls, path: Path) -> Self:
        """Call it as the folder's sole writer, since it finishes any `write` that was cut short."""
        content = read_yaml(path / SWEEP_FILE, "sweep")
        sweep = cls(path, content["launcher"], content["memory"], content["jobs"], content.get("search"))
        if content["pending"]:
            sweep.write(content["pending"])
        return sweep

    def write(self, configs: dict[str, dict[str, Any]]) -> None:
        """Give the jobs named these configs: all of them or, however this process ends, none.

        They go into sweep.yaml first, in one step, and stay there until every job has its own.
        """
        self._write_own_file(configs)
        for name, content in configs.items():
            (folder := RunFolder(self.path / name)).path.mkdir(exist_ok=True)
            with sole_writer(folder.path):
                _reopen(folder, list(range(content["seed"], content["seed"] + content["seeds"])))
                write_yaml(folder.config_file, content)
        self._write_own_file({})

    def _write_own_file(self, pending: dict[str, dict[str, Any]]) -> None:
        content = {"launcher": self.launcher, "memory": self.memory, "jobs": self.names, "pending": pending}
        write_yaml(self.path / SWEEP_FILE, content | {"search": self.search, "about": {"format": FORMAT}})

    def jobs(self) -> list[RunFolder]:
        names = self.names or [path.name for path in self.path.iterdir() if re.fullmatch(r"\d+(_\S*)?", path.name)]
        folders = [folder for name in names if (folder := RunFolder(self.path / name)).config_file.exists()]
        return sorted(folders, key=number_of)


def _reopen(folder: RunFolder, seeds: list[int]) -> None:
    """A job that has finished its old budget has not finished its new one."""
    summaries = folder.summaries(seeds)
    if any(own["status"] == "finished" for own in summaries):
        folder.write_summaries(
            [own | {"status": "interrupted"} if own["status"] == "finished" else own for own in summaries]
        )


def by_key(overrides: Sequence[str], config: DictConfig, catalog: Catalog) -> dict[str, Override]:
    """What a sweep sets or varies. The command line beats `hydra.sweeper.params`."""
    with config_errors():
        params: Any = OmegaConf.to_container(config.hydra.sweeper.params or OmegaConf.create(), resolve=True)
    grid = [f"{key}={values}" for key, values in flatten(params).items()]
    lines = [line.lstrip("+") for line in (*grid, *overrides) if not is_for_hydra(line)]
    for_hydra(lines, catalog)
    return {override.key_or_group: override for override in parse(expand_globs(lines, catalog))}


def expand(overrides: Sequence[str], config: DictConfig, catalog: Catalog) -> list[tuple[list[str], str]]:
    """Each job's overrides and label."""
    given = by_key(overrides, config, catalog)
    swept = {key: override for key, override in given.items() if override.is_sweep_override()}
    for override in swept.values():
        if not override.is_discrete_sweep():
            raise UsageError(f"{override.input_line} is no list of values. Add hydra/sweeper=optuna to search it.")
    sizes = (sum(1 for _ in zip(range(MAX_JOBS + 1), o.sweep_string_iterator(), strict=False)) for o in swept.values())
    variants = _variants(config)
    if math.prod(sizes) * max(len(variants), 1) > MAX_JOBS:
        raise UsageError(f"The sweep has more than {MAX_JOBS:,} jobs. Split it, or use seeds=N for seeds.")
    with config_errors():
        (jobs,) = BasicSweeper.split_arguments(list(given.values()), max_batch_size=None)
    labelled = [(job, " ".join(line for line in job if line.partition("=")[0] in swept)) for job in jobs]
    if not variants:
        return labelled
    for line in chain(*variants):
        if (key := line.lstrip("+~").partition("=")[0]) in given:
            raise UsageError(f"The experiment's variants differ in {key}, so it cannot be set for them all.")
    return [([*lines, *job], f"{lines[0]} {label}".strip()) for job, label in labelled for lines in variants]


def _variants(config: DictConfig) -> list[list[str]]:
    """Each one's overrides, of which the first is its name."""
    with config_errors():
        given = config.get("variants") or {}
        by_name: Any = OmegaConf.to_container(given, resolve=True) if OmegaConf.is_config(given) else given
    if not isinstance(by_name, dict) or not all(
        isinstance(lines, list) and all(isinstance(line, str) for line in lines) for lines in by_name.values()
    ):
        raise UsageError("variants must give a list of overrides for each name, as in `plain: [algo.double=false]`.")
    return [[f"name={as_typed(str(name))}", *lines] for name, lines in by_name.items()]


def check_job(overrides: Sequence[str], label: str, catalog: Catalog, launcher: dict[str, Any] | None) -> Job:
    """Build the job on the CPU and let it go, which finds every mistake that a start would."""
    # A cluster's GPUs and memory are not on the machine that submits to it.
    promised = (launcher["settings"].get("mem_gb") or 0) * 2**30 if launcher else 0
    try:
        config = check_config(compose(overrides, catalog))
        check_trackers(config)
        if launcher is None:
            choose_device(config.device)
        with importing_from(Path.cwd()), assuming_memory(promised):
            parts = build(config.model_copy(update={"device": "cpu"}))
            Callbacks(parts.config)
            initialise(parts)
    except UsageError as error:
        raise UsageError(f"In the job {label}: {error}" if label else str(error)) from error
    # `auto` is left for the machine that runs the job to decide.
    undecided: dict[str, Any] = {key: getattr(config, key) for key in MACHINE_KEYS} | {"automatic": []}
    return Job(parts.config.model_copy(update=undecided), label, parts.algorithm.nbytes(), parts.disk_needed)
