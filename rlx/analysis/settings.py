"""What counts as a setting when runs are compared, and which settings differ."""

from collections.abc import Iterable, Sequence
from typing import Any

from rlx.config.schema import MACHINE_KEYS, RECORDED, WORKER_KEYS, Config, as_typed

Settings = dict[str, Any]  # Under dotted keys.

BUDGETS = ("steps", "episodes", "minutes")
# These change how a run is watched or where it runs, not what is learned or measured.
_NOT_SETTINGS = {"name", "seed", "seeds", "run_dir", "log", "checkpoint", "callbacks", *MACHINE_KEYS, *RECORDED}


def settings_of(config: Config) -> Settings:
    settings = _leaves(config.model_dump(exclude=_NOT_SETTINGS))
    if config.stop_at_return is None:  # With it, the period of evaluations decides where the run ends.
        del settings["eval.every"]
    return {key: value for key, value in settings.items() if key not in WORKER_KEYS}


def _leaves(tree: dict[str, Any], prefix: str = "") -> Settings:
    """An empty mapping that is an argument of a user's class is a value, since leaving it out is another."""
    leaves: Settings = {}
    for key, value in tree.items():
        path = f"{prefix}{key}"
        is_branch = isinstance(value, dict) and (value or path == "env.kwargs")
        leaves |= _leaves(value, f"{path}.") if is_branch else {path: value}
    return leaves


def circumstances_of(config: Config) -> Settings:
    """The run's name, in one printable line, its callbacks, and what was asked of the machine."""
    name = "".join(char if char.isprintable() else " " for char in config.name or "").strip()
    machine = {key: "auto" if key in config.automatic else getattr(config, key) for key in MACHINE_KEYS}
    return {"name": name or None, "callbacks": config.callbacks} | machine


def choices_of(config: Config) -> Settings:
    return {group: option for group, option in config.names.items() if group != "experiment"}


def identity(settings: Settings, keys: Iterable[str] | None = None) -> frozenset[tuple[str, str]]:
    """Equal where these keys have equal values. A key that is absent differs from one that is null."""
    return frozenset((key, repr(settings[key])) for key in (settings if keys is None else keys) if key in settings)


def differing_keys(rows: Sequence[Settings]) -> list[str]:
    keys = dict.fromkeys(key for row in rows for key in row)
    return [key for key in keys if len({repr(row.get(key, ...)) for row in rows}) > 1]


def as_cell(value: Any) -> Any:
    """For a table, where a list or a mapping can be neither sorted nor grouped by."""
    return as_typed(value) if isinstance(value, list | dict) else value
