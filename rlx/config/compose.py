"""Composes YAML files and command-line overrides into plain settings, with Hydra."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from rlx.config.catalog import GROUPS, Catalog
from rlx.config.schema import RECORDED, StepBudget
from rlx.config.sources import hydra_for
from rlx.config.validate import check_options
from rlx.core.component import no_value
from rlx.core.errors import UsageError
from rlx.core.imports import import_extra

Settings = dict[str, Any]

_HYDRA_KEYS_IN_USE = ("hydra.launcher", "hydra.sweeper", "hydra.mode")
# For each of Hydra's groups: the options that begin thus, the module that they need, and the extra that has it.
_PLUGIN_EXTRAS = {
    "hydra/launcher": ("submitit", "hydra_plugins.hydra_submitit_launcher", "slurm"),
    "hydra/sweeper": ("optuna", "hydra_plugins.hydra_optuna_sweeper", "optuna"),
}


def compose(overrides: Sequence[str], catalog: Catalog | None = None) -> Settings:
    """The settings of one run, unchecked."""
    run_dir, overrides = split_run_dir(overrides)
    for override in parse(overrides):
        if override.is_sweep_override():
            raise UsageError(
                f"{override.input_line} gives several values. Add -m to run each, or write a list as [a,b]."
            )
    settings = resolve(hydra_config(overrides, catalog or Catalog()), overrides)
    return settings | {"run_dir": run_dir} if run_dir else settings


def hydra_config(overrides: Sequence[str], catalog: Catalog) -> DictConfig:
    """The config with Hydra's own `hydra` section. Overrides with several values are left out of it."""
    lines = for_hydra(overrides, catalog)
    with config_errors():
        return hydra_for(catalog).compose_config("config", lines, RunMode.MULTIRUN, validate_sweep_overrides=False)


def resolve(config: DictConfig, overrides: Sequence[str]) -> Settings:
    with config_errors():
        if config.get("steps") is not None:
            # The schedules' horizons are written in terms of this, so they follow the budget that is given.
            config.steps = config.suggested.steps = check_options(StepBudget, {"steps": config.steps}).steps
        own_keys = [str(key) for key in config if key != "hydra"]
        settings: Any = OmegaConf.to_container(
            OmegaConf.masked_copy(config, own_keys), resolve=True, throw_on_missing=True
        )
    suggested = settings.pop("suggested", {})
    settings |= {budget: suggested.get(budget) for budget in suggested_budgets(config)}
    choices = config.hydra.runtime.choices
    names = {group: choices[group] for group in GROUPS if choices.get(group)}
    return settings | {"names": names, "overrides": [line for line in overrides if not is_for_hydra(line)]}


def suggested_budgets(config: DictConfig) -> tuple[str, ...]:
    """The budgets that are taken from `suggested`, which is none once any is given."""
    is_given = any(config.get(budget) is not None for budget in ("steps", "episodes", "minutes"))
    return () if is_given else ("steps", "episodes")


def is_for_hydra(override: str) -> bool:
    """It sets up Hydra itself, as a launcher or a sweeper does."""
    return override.lstrip("+~").startswith(("hydra.", "hydra/"))


def values_of(overrides: Sequence[str]) -> dict[str, Any]:
    """`key=value` arguments, for the commands that compose no config."""
    values = {}
    for override in parse(overrides):
        if override.is_sweep_override() or override.is_delete():
            raise UsageError(f"{override.input_line} must give one value, as key=value.")
        value = override.value()
        values[override.key_or_group] = value.text if isinstance(value, QuotedString) else value
    return values


def split_run_dir(overrides: Sequence[str]) -> tuple[str | None, list[str]]:
    """A path is taken as typed. Hydra's grammar would refuse brackets and accents in it."""
    is_run_dir = [override.lstrip("+").startswith("run_dir=") for override in overrides]
    paths = [
        override.partition("=")[2].strip("'\"") for override, mine in zip(overrides, is_run_dir, strict=True) if mine
    ]
    rest = [override for override, mine in zip(overrides, is_run_dir, strict=True) if not mine]
    return (paths[-1] if paths and paths[-1] != "null" else None), rest


def parse(overrides: Sequence[str]) -> list[Override]:
    try:
        return OverridesParser.create().parse_overrides(list(overrides))
    except OverrideParseException as error:
        raise UsageError(
            f"Cannot read {error.override!r}. Write key=value with no spaces, as in algo.lr=1e-3, "
            "and quote a value that has special characters: \"key='a (b)'\"."
        ) from error


def expand_globs(overrides: Sequence[str], catalog: Catalog) -> list[str]:
    """Writes `algo=glob(d*_dqn)` out as the options that it matches."""
    lines = []
    for line, override in zip(overrides, parse(overrides), strict=True):
        if isinstance(pattern := override._value, Glob):
            if (group := override.key_or_group) not in GROUPS:
                raise UsageError(f"{line} is not allowed: glob chooses among the options of {', '.join(GROUPS)}.")
            if not (names := pattern.filter(list(catalog.options(group)))):
                raise UsageError(f"{line} matches nothing. `rlx list {group}` shows the options.")
            line = f"{group}=choice({','.join(names)})"
        lines.append(line)
    return lines


def for_hydra(overrides: Sequence[str], catalog: Catalog) -> list[str]:
    """Lets any key through, with or without `+`, so that validation is the only judge of keys."""
    lines, overrides = [], expand_globs(overrides, catalog)
    for line, override in zip(overrides, parse(overrides), strict=True):
        key = override.key_or_group
        if key.partition(".")[0] in ("suggested", *RECORDED):
            raise UsageError(f"{key} is not a setting. Set network.hidden, replay.capacity and so on directly.")
        if is_for_hydra(line) and not key.replace("/", ".").startswith(_HYDRA_KEYS_IN_USE):
            raise UsageError(f"{key} has no effect, since rlx keeps its own folders and logs. Use run_dir=FOLDER.")
        if key in _PLUGIN_EXTRAS and not override.is_sweep_override():
            _check_plugin(key, str(override.value()))
        if is_for_hydra(line):
            lines.append(line)
        elif override.is_delete():
            # A setting is turned off by null. Only the arguments of a user's own class can be left out.
            is_setting = key not in GROUPS and not key.startswith(("env.kwargs.", "network."))
            lines.append(f"++{key}=null" if is_setting else line)
        elif key in GROUPS:
            for name in override.sweep_string_iterator() if override.is_sweep_override() else [override.value()]:
                if name is not None or key != "experiment":
                    catalog.require(key, str(name))
            lines.append(line.lstrip("+"))
        else:
            lines.append("++" + line.lstrip("+"))
    return lines


def _check_plugin(group: str, option: str) -> None:
    prefix, module, extra = _PLUGIN_EXTRAS[group]
    if option.startswith(prefix):
        import_extra(module, f"{group}={option}", extra)


@contextmanager
def config_errors() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise no_value(str(error.full_key)) from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        # The first paragraph names the cause. The rest is search paths and the like.
        cause = str(error).strip().split("\n\n")[0].split("    full_key")[0] or str(error.__cause__)
        raise UsageError(f"The config cannot be composed: {' '.join(cause.split())}") from error
