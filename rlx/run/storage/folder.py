"""A run's folder: how it is claimed, what it is called, and the config that it keeps."""

import errno
import itertools
import json
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import filelock
import yaml

from rlx.config.schema import Config
from rlx.config.validate import check_config
from rlx.core.errors import UsageError
from rlx.core.machine import gigabytes
from rlx.run.storage.archive import replacing
from rlx.run.storage.migrations import FORMAT, Kind, migrate

OUTPUTS = Path("outputs")
METRICS_FILE = "metrics.csv"
BLACKBOARD_FILE = "values.txt"
SWEEP_FILE = "sweep.yaml"
SUMMARY_FILE = "summary.json"
LOCK_FILE = ".lock"
OVERVIEW_FOLDER = "tensorboard"
MOST_SEED_FOLDERS = 100
_LONGEST_NAME = 100
_PACKAGES = ("rlx", "torch", "numpy", "numba", "gymnasium", "ale-py", "hydra-core", "tensorboard")

Which = Literal["last", "best"]


class FolderInUse(UsageError):
    pass


def policy_file_name(which: str) -> str:
    return f"policy_{which}.npz"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def log_file(self) -> Path:
        return self.path / "train.log"

    @property
    def error_file(self) -> Path:
        return self.path / "error.txt"

    @property
    def trackers(self) -> Path:
        return self.path / "trackers"

    def summaries(self, seeds: list[int]) -> list[dict[str, Any]]:
        """What each seed's summary.json says. A seed with no readable one has the status `missing`."""
        found: dict[int, dict[str, Any]] = {}
        for folder in self.seed_folders(seeds):
            with suppress(OSError, ValueError, KeyError, TypeError):
                content = json.loads((folder / SUMMARY_FILE).read_bytes())
                found |= {item["seed"]: item for item in (content if isinstance(content, list) else [content])}
        missing: dict[str, Any] = {
            "status": "missing",
            "failure": None,
            "steps": 0,
            "seconds": 0,
            "best_return": None,
            "latest": {},
        }
        return [found.get(seed, {"seed": seed} | missing) for seed in seeds]

    def seed_folders(self, seeds: list[int]) -> dict[Path, list[int]]:
        """The folders, each with the positions of the seeds that it holds."""
        if len(seeds) > MOST_SEED_FOLDERS:
            return {self.path / "seeds": list(range(len(seeds)))}
        return {self.path / f"seed_{seed}": [seed_index] for seed_index, seed in enumerate(seeds)}

    def write_summaries(self, summaries: list[dict[str, Any]]) -> None:
        for folder, seed_indices in self.seed_folders([summary["seed"] for summary in summaries]).items():
            held = [summaries[seed_index] for seed_index in seed_indices]
            with replacing(folder / SUMMARY_FILE) as file:
                file.write((json.dumps(held[0], indent=2) if len(held) == 1 else json.dumps(held)).encode() + b"\n")

    def write_config(self, config: Config, working_directory: Path) -> None:
        write_yaml(self.config_file, as_stored(config, working_directory))

    def read_config(self) -> tuple[Config, Path]:
        """The config, and the directory that the run was started from."""
        if not self.config_file.is_file():
            raise UsageError(f"{self.path} is not a run: it has no config.yaml. Runs are folders under outputs/.")
        settings = read_yaml(self.config_file, "config")
        about = settings.pop("about")
        return check_config(settings | {"run_dir": str(self.path)}), Path(about["working_directory"])


def as_stored(config: Config, working_directory: Path) -> dict[str, Any]:
    """The content of config.yaml."""
    about = {"format": FORMAT, "working_directory": str(working_directory), "versions": dict(_versions())}
    return config.model_dump(exclude={"run_dir"}) | {"about": about}


@cache
def _versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in _PACKAGES} | {"python": sys.version.split()[0]}


def write_yaml(path: Path, content: dict[str, Any]) -> None:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    with explaining_write_errors(path.parent), replacing(path) as file:
        yaml.dump(content, file, dumper, encoding="utf-8", allow_unicode=True, sort_keys=False)


def read_yaml(path: Path, kind: Kind) -> dict[str, Any]:
    """A file that rlx wrote, which states its format under `about`."""
    try:
        content = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return migrate(kind, content, content["about"]["format"], path)
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged, or was not written by rlx.") from error


@contextmanager
def explaining_write_errors(folder: Path, advice: str = "Free some space, and try again.") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UsageError(f"Cannot write in {folder}: {error.strerror}. {advice}") from error


def run_name(config: Config) -> str:
    env = config.names["env"]
    if env in ("gym", "atari", "mdp", "pettingzoo"):
        env = config.environment.rpartition(":")[2]
    return f"{env}_{config.names['algo']}"


def safe_name(text: str) -> str:
    """A folder name that no shell or file system objects to."""
    return re.sub(r"[^\w.=,+-]+", "-", text.replace(" ", ",")).lstrip(".-")[:_LONGEST_NAME]


def check_unused(run_dir: str | None, option: str = "run_dir=") -> None:
    if run_dir is None or not (path := Path(run_dir).expanduser()).exists():
        return
    if (path / "train.log").exists() or (path / SWEEP_FILE).exists():
        raise UsageError(f"{option}{run_dir} already holds a run. Choose another, or continue it with rlx resume.")
    if not path.is_dir() or any(file.name != LOCK_FILE for file in path.iterdir()):
        raise UsageError(f"{option}{run_dir} is in use by other files. Choose a new or empty folder.")


def check_disk(run_dir: str | None, needed: int) -> None:
    path = Path(run_dir or OUTPUTS).expanduser().absolute()
    free = shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free
    if needed > free:
        raise UsageError(
            f"Checkpoints will need {gigabytes(needed)}, and the disk of {path} has {gigabytes(free)} free. "
            "Free some space, lower replay.capacity, or set run_dir to another disk."
        )


def create_folder(run_dir: str | None, name: str) -> Path:
    """`run_dir`, or else a new folder under outputs/ that no other process can also be given."""
    try:
        if run_dir is not None:
            path = Path(run_dir).expanduser()
            path.mkdir(parents=True, exist_ok=True)
            return path
        return create_dated_folder(OUTPUTS, name)
    except OSError as error:
        raise UsageError(f"Cannot create {error.filename}: {error.strerror}. Set run_dir to another place.") from error


def create_dated_folder(home: Path, name: str) -> Path:
    home.mkdir(exist_ok=True)
    stem = safe_name(name) + time.strftime("_%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (path := home / (stem if number == 1 else f"{stem}_{number}")).mkdir()
            break
    return path


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """The lock dies with its process, so a killed run never blocks its own resumption."""
    lock = filelock.FileLock(path / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise FolderInUse(f"Another process is writing {path}. Wait for it, or stop it first.") from error
    except OSError as error:
        raise UsageError(f"Cannot write in {path}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
