"""A run's place in the overview: its name, the settings that set it apart, and the jobs that it is pooled with.

A job finds all this from the folders beside its own, so it needs no word from whatever launched it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from rlx.config.catalog import GROUPS
from rlx.config.schema import Config, flatten, split_overrides
from rlx.core.errors import UsageError
from rlx.run.storage.folder import (
    MOST_SEED_FOLDERS,
    OVERVIEW_FOLDER,
    SWEEP_FILE,
    RunFolder,
    read_yaml,
    run_name,
    safe_name,
)

_JOB_NAME = re.compile(r"(\d+)(?:_(.*))?")
_LONGEST_VALUE = 24
_LONGEST_NAME = 200  # In bytes.
_UNCUT = 70  # So much of a job's label is in its folder's name, whatever its number and its seed.


class Place:
    def __init__(self, run: RunFolder, config: Config) -> None:
        self.run, self.config = RunFolder(run.path.resolve()), config
        path = self.run.path
        self.is_job = bool(_JOB_NAME.fullmatch(path.name)) and (path.parent / SWEEP_FILE).exists()
        self.home = (path.parent if self.is_job else path) / OVERVIEW_FOLDER
        self._typed = _typed(config.overrides)

    @property
    def is_pooled(self) -> bool:
        """Jobs that differ only in `seed` are the seeds of one experiment, and share a curve."""
        return "seed" in self._swept and self.config.seeds <= MOST_SEED_FOLDERS

    def pool(self, backwards: bool = False) -> Iterator[tuple[RunFolder, Config]]:
        """The runs that share its curve, itself included."""
        for path in self._jobs[:: -1 if backwards else 1] if self.is_pooled else [self.run.path]:
            if path == self.run.path:
                yield self.run, self.config
            elif _seedless(path) == _seedless(self.run.path) and (config := _config_of(path)):
                typed = _typed(config.overrides)
                if all(typed.get(key) == self._typed[key] for key in self._keys):
                    yield RunFolder(path), config

    @cached_property
    def folder(self) -> Path:
        if not self.is_job:
            return self.home / safe_name(run_name(self.config))
        number = next(self.pool())[0].path.name.partition("_")[0]
        # A name stands once it is given, though a search goes on to vary other keys.
        return next(self.home.glob(f"{number} *"), None) or self.home / f"{number} {self._label()}"

    def settings(self) -> dict[str, Any]:
        """The columns of its row in the HParams tab."""
        values = flatten(self.config.model_dump()) | self.config.names
        shown = {}
        for key in self._keys or ("algo", "env"):
            shown[key] = value if isinstance(value := values.get(key), str | int | float) else self._typed[key]
            if key not in values:  # Such as a schedule that was given as a number.
                with suppress(ValueError):
                    shown[key] = float(shown[key])
        return shown

    @cached_property
    def _jobs(self) -> list[Path]:
        names = (_JOB_NAME.fullmatch(path.name) for path in self.home.parent.iterdir()) if self.is_job else ()
        return [self.home.parent / name[0] for name in sorted(filter(None, names), key=lambda name: int(name[1]))]

    @cached_property
    def _swept(self) -> list[str]:
        """The folder's name has these keys unless it was cut short, and the two ends of a grid differ in them all."""
        if not self.is_job:
            return []
        configs = (_config_of(path) for path in {self._jobs[0], self._jobs[-1]} - {self.run.path})
        others = [_typed(config.overrides) for config in configs if config]
        if len(self.run.path.name) > _UNCUT:
            others.append(_typed(self._search_space()))
        label = "," + self.run.path.name.partition("_")[2]
        return [
            key
            for key, text in self._typed.items()
            if f",{key}=" in label or any(other.get(key, text) != text for other in others)
        ]

    @property
    def _keys(self) -> list[str]:
        return [key for key in self._swept if not (key == "seed" and self.is_pooled)]

    def _search_space(self) -> list[str]:
        """A search has no ends, but it keeps its overrides. Those that it draws from differ from every trial's."""
        try:
            return list(read_yaml(self.home.parent / SWEEP_FILE, "sweep")["search"]["overrides"])
        except UsageError, KeyError, TypeError:
            return []

    def _label(self) -> str:
        """Such as `double_dqn lr=0.001`. A key keeps only its last part, unless that is ambiguous."""
        endings = Counter(key.rpartition(".")[2] for key in self._keys)
        words = []
        for key in self._keys:
            ending, value = key.rpartition(".")[2], _shortened(self._typed[key])
            words.append(value if key in (*GROUPS, "name") else f"{ending if endings[ending] == 1 else key}={value}")
        label = re.sub(r"[^\w .=,+\[\]-]+", "-", " ".join(words) or run_name(self.config))
        return label.encode()[:_LONGEST_NAME].decode(errors="ignore").rstrip(". ")


def _typed(overrides: list[str]) -> dict[str, str]:
    """The first value of each key, since `rlx resume` adds its changes at the end."""
    typed: dict[str, str] = {}
    for key, text in split_overrides(overrides):
        typed.setdefault(key, text)
    return typed


def _config_of(path: Path) -> Config | None:
    try:
        return RunFolder(path).read_config()[0]
    except UsageError:
        return None


def _seedless(job: Path) -> str:
    return re.sub(r",seed=\d+", "", "," + job.name.partition("_")[2])[:_UNCUT]


def _shortened(text: str) -> str:
    if re.fullmatch(r"-?\d+\.\d{7,}(e-?\d+)?", text):  # As a search draws them.
        return f"{float(text):.4g}"
    text, half = text.strip("'\""), _LONGEST_VALUE // 2
    return text if len(text) <= _LONGEST_VALUE else f"{text[: half - 2]}..{text[-half:]}"
