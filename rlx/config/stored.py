"""Turns a run's settings back into a config, in which what rlx derived is derived again."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlx.config.schema import AUTO_COUNTS, MACHINE_KEYS, RECORDED, auto_period, flatten, split_overrides

_PINNED = ("action_mask", "checksum")  # What an environment finds out as it is built.


def as_config(settings: dict[str, Any], composed: DictConfig) -> dict[str, Any]:
    """`composed` is what the run's options give today. It tells which values were `auto`, and which follow others."""
    usual: Any = OmegaConf.to_container(composed)
    typed = split_overrides(settings.get("overrides", []))
    last_typed = dict(typed)
    content = {key: _literal(value) for key, value in settings.items() if key not in RECORDED}
    content |= {"run_dir": None, "suggested": copy.deepcopy(usual["suggested"])}
    content |= {key: "auto" for key in MACHINE_KEYS if key in settings.get("automatic", ())}
    for key in _PINNED:
        if key in content["env"] and key in usual["env"] and f"env.{key}" not in last_typed:
            content["env"][key] = usual["env"][key]
    for section in AUTO_COUNTS:
        periods = {auto_period(section, budget) for budget in _budgets(settings, typed, usual)}
        was_auto = last_typed.get(f"{section}.every", usual[section]["every"]) == "auto"
        if was_auto and content[section]["every"] in periods:  # Otherwise the file has been edited.
            content[section]["every"] = "auto"
    formulas = {key: text for key, text in flatten(usual).items() if "${" in str(text) and key not in last_typed}
    return _with_formulas(content, formulas)


def _budgets(settings: dict[str, Any], typed: list[tuple[str, str]], usual: dict[str, Any]) -> Iterator[int | None]:
    """Those that the run may have started with, since it can be extended."""
    key = "episodes" if settings.get("unit") == "episodes" else "steps"
    yield None
    for budget in (settings[key], usual["suggested"].get(key), *(text for name, text in typed if name == key)):
        with suppress(TypeError, ValueError):
            yield int(float(budget))


def _with_formulas(content: dict[str, Any], formulas: dict[str, Any]) -> dict[str, Any]:
    """Put back each formula that gives the stored value, so that a schedule still spans a new budget."""
    config = OmegaConf.create(content)
    if isinstance(content["steps"], int):
        config.suggested.steps = content["steps"]
    for key, value in flatten(content).items():
        if key in formulas and not key.startswith("suggested."):
            OmegaConf.update(config, key, formulas[key], merge=False)
            with suppress(OmegaConfBaseException):
                if OmegaConf.select(config, key) == value:
                    continue
            OmegaConf.update(config, key, value, merge=False)
    restored: Any = OmegaConf.to_container(config)
    return restored


def _literal(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_literal, value))
    return value.replace("${", r"\${") if isinstance(value, str) else value
