"""The options of each config group, read from the files alone so that listing them is instant."""

import csv
import re
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from rlx.core.errors import UsageError, did_you_mean

GROUPS = ("algo", "env", "network", "replay", "experiment")


class Primary(NamedTuple):
    """The file that --config-name names: a run's settings, or a config that builds on conf/config.yaml."""

    name: str
    content: dict[str, Any]

    @property
    def is_of_a_run(self) -> bool:
        return "names" in self.content


@dataclass(frozen=True)
class Catalog:
    """The built-in options, and those in a user's own config folder."""

    user_folder: Path | None = None
    primary: Primary | None = None
    # What has been composed from these files. A new catalog reads them anew.
    composed: dict[tuple[str, ...], Any] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.user_folder is None:
            return
        if not self.user_folder.is_dir():
            raise UsageError(f"--config-dir {self.user_folder} is not a folder.")
        for group in GROUPS:
            # Hydra would use the built-in one, and say nothing.
            for name in _files(_built_in(), group).keys() & _files(self.user_folder, group).keys():
                if not self.user_folder.samefile(_built_in()):
                    raise UsageError(
                        f"{self.user_folder / group / name}.yaml has the name of a built-in config. "
                        f"Rename it, and start it with `defaults: [{name}, _self_]` to build on that one."
                    )

    def options(self, group: str) -> dict[str, Path]:
        return _files(_built_in(), group) | (_files(self.user_folder, group) if self.user_folder else {})

    def targets(self, group: str) -> set[str]:
        """The built-in classes that the group's files, or the families that they build on, name."""
        files = [*_files(_built_in(), group).values(), *_files(_built_in(), "family").values()]
        return {name for file in files for name in re.findall(r"_target_: (\S+)", file.read_text("utf-8"))}

    def require(self, group: str, name: str) -> None:
        if name not in (options := self.options(group)):
            hint = did_you_mean(name, options) if options else f"There are no {group} configs."
            raise UsageError(f"Unknown {group}={name}. {hint}")


def description(file: Path) -> str:
    """A config's first comment."""
    comments = (line for line in file.read_text("utf-8-sig").splitlines() if line.startswith("#"))
    return next((line.lstrip("# ") for line in comments if "@package" not in line), "")


def learned_environments() -> dict[str, list[str]]:
    """For each algorithm, where its default settings have been measured to learn."""
    learned: dict[str, list[str]] = {}
    for row in csv.DictReader((_built_in() / "scores.csv").read_text("utf-8").splitlines()):
        if row["learns"] == "true":
            learned.setdefault(row["algo"], []).append(row["env"])
    return learned


def _built_in() -> Path:
    return Path(str(resources.files("rlx.conf")))


def _files(folder: Path, group: str) -> dict[str, Path]:
    return {file.stem: file for file in sorted((folder / group).glob("*.yaml"))}
