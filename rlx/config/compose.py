"""Composes YAML files and command-line overrides into plain settings, with Hydra."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf._utils import split_key
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from rlx.config.catalog import GROUPS, Catalog
from rlx.config.inherited import suggested_by_init
from rlx.config.schema import RECORDED, StepBudget, as_typed
from rlx.config.sources import HYDRA_GROUPS, hydra_for, hydra_options, primary_name
from rlx.config.stored import as_config
from rlx.config.validate import check_options
from rlx.core.component import no_value
from rlx.core.errors import UsageError, did_you_mean
from rlx.core.imports import import_extra

Settings = dict[str, Any]

_HYDRA_KEYS_IN_USE = ("hydra.launcher", "hydra.sweeper", "hydra.mode")
# For each of Hydra's groups: the options that begin thus, the module that they need, and the extra that has it.
_PLUGIN_EXTRAS = {
    "hydra/launcher": ("submitit", "hydra_plugins.hydra_submitit_launcher", "slurm"),
    "hydra/sweeper": ("optuna", "optuna", "optuna"),
}
_BUILT_IN = Catalog()  # Its files do not change, so what is composed from them serves the whole process.
_MOST_KEPT = 200
_NO_EXPERIMENT = "experiment=[]"  # Hydra takes no null for a group.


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
        config = copy.deepcopy(_merged_files(choices_in(lines), catalog))
        config.hydra.runtime.cwd = str(Path.cwd())
        for override in parse([line for line in lines if _sets_a_value(line)]):
            if not override.is_sweep_override():
                _apply(override, config)
    if config.hydra.runtime.choices["hydra/sweeper"] == "basic":
        for key in config.hydra.sweeper.keys() - {"_target_", "max_batch_size", "params"}:
            raise UsageError(
                f"hydra.sweeper.{key} is no setting of a plain sweep. To search, add hydra/sweeper=optuna."
            )
    return config


def choices_in(lines: Sequence[str]) -> tuple[str, ...]:
    """Those of the lines from `for_hydra` that decide which files are merged."""
    return tuple(line for line in lines if not _sets_a_value(line))


def _sets_a_value(line: str) -> bool:
    return not is_for_hydra(line) and line.startswith(("++", "~")) and _key_of(line) not in GROUPS


def _key_of(line: str) -> str:
    return line.lstrip("+~").partition("=")[0]


def _merged_files(choices: tuple[str, ...], catalog: Catalog) -> DictConfig:
    """Merging takes most of the time of a composition, and most of a sweep's jobs merge the same files."""
    if catalog == _BUILT_IN:
        catalog = _BUILT_IN
    if choices not in catalog.composed:
        if len(catalog.composed) >= _MOST_KEPT:
            catalog.composed.clear()
        if catalog.primary and catalog.primary.is_of_a_run:
            catalog.composed[choices] = _merged_with_run(choices, catalog)
        else:
            with hydra_for(catalog) as hydra:
                catalog.composed[choices] = hydra.compose_config(
                    primary_name(catalog), list(choices), RunMode.MULTIRUN, validate_sweep_overrides=False
                )
    return catalog.composed[choices]


class RunLayer(NamedTuple):
    """How a run's settings enter a composition."""

    choices: tuple[str, ...]  # The run's, and then the command line's.
    content: dict[str, Any]  # Each section replaces the one that the files give.
    names: dict[str, str]


def run_layer(choices: tuple[str, ...], catalog: Catalog) -> RunLayer:
    """An option on the command line replaces its group's section, and that of any group which it chooses for."""
    assert catalog.primary
    typed = {_key_of(line) for line in choices}
    if any(line.startswith("experiment=") and line != _NO_EXPERIMENT for line in choices):
        raise UsageError("experiment= cannot be added to a run's settings. Leave it or --config-name out.")
    settings, files = catalog.primary.content, Catalog(catalog.user_folder)
    names = settings["names"]
    own = {group: f"{group}={name}" for group, name in names.items() if group != "experiment"}
    own = {group: line for group, line in own.items() if names[group] in files.options(group)}
    leading = tuple(own[group] for group in ("algo", "env") if group in own)
    before, after = (_merged_files(lines, files).hydra.runtime.choices for lines in (leading, (*leading, *choices)))
    replaced = typed | {group for group in GROUPS if before.get(group) != after.get(group)}
    content = as_config(settings, _merged_files(tuple(own.values()), files))
    return RunLayer(
        (*(line for group, line in own.items() if group not in replaced), *choices),
        {key: value for key, value in content.items() if key not in replaced},
        {group: name for group, name in names.items() if group not in replaced},
    )


def _merged_with_run(choices: tuple[str, ...], catalog: Catalog) -> DictConfig:
    layer = run_layer(choices, catalog)
    config = copy.deepcopy(_merged_files(layer.choices, Catalog(catalog.user_folder)))
    with open_dict(config):
        for key, value in layer.content.items():
            config[key] = OmegaConf.merge(config[key], value) if key == "suggested" else value
        config.hydra.runtime.choices.update(layer.names)
    return config


def _apply(override: Override, config: DictConfig) -> None:
    *path, last = split_key(key := override.key_or_group)
    if override.is_delete() and OmegaConf.is_list(items := OmegaConf.select(config, ".".join(path))):
        # Hydra deletes from mappings alone.
        if not (last.removeprefix("-").isdecimal() and -len(items) <= int(last) < len(items)):
            raise UsageError(f"{key} cannot be deleted: the list has {len(items)} item(s), numbered from 0.")
        if override.value() not in (None, items[int(last)]):
            raise UsageError(f"{key} is {items[int(last)]}, and not {override.value()}.")
        kept: Any = OmegaConf.to_container(items)
        del kept[int(last)]
        OmegaConf.update(config, ".".join(path), kept, merge=False)
        return
    try:
        ConfigLoaderImpl._apply_overrides_to_config([override], config)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{override.input_line} does not fit the config: {str(error).splitlines()[0]}.") from error


def resolve(config: DictConfig, overrides: Sequence[str]) -> Settings:
    with config_errors():
        if config.get("steps") is not None:
            # The schedules' horizons are written in terms of this, so they follow the budget that is given.
            config.steps = config.suggested.steps = check_options(StepBudget, {"steps": config.steps}).steps
        add_suggestions(config, suggested_by_init(config))
        own_keys = [str(key) for key in config if key != "hydra"]
        settings: Any = OmegaConf.to_container(
            OmegaConf.masked_copy(config, own_keys), resolve=True, throw_on_missing=True
        )
    for key in ("variants", "findings"):  # These are the sweep's, and no job's.
        settings.pop(key, None)
    suggested = settings.pop("suggested", {})
    settings |= {budget: suggested.get(budget) for budget in suggested_budgets(config)}
    choices = config.hydra.runtime.choices
    names = {group: choices[group] for group in GROUPS if choices.get(group)}
    return settings | {"names": names, "overrides": [line for line in overrides if not is_for_hydra(line)]}


def add_suggestions(config: DictConfig, values: dict[str, Any]) -> None:
    for key, value in values.items():
        OmegaConf.update(config, f"suggested.{key}", value, merge=False, force_add=True)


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
    rest = [_with_path_quoted(override) for override, mine in zip(overrides, is_run_dir, strict=True) if not mine]
    return (paths[-1] if paths and paths[-1] != "null" else None), rest


def _with_path_quoted(override: str) -> str:
    """The folder of a sweep's job has `=` and `,` in its name."""
    key, _, text = override.partition("=")
    is_odd_path = key.lstrip("+") == "init" and re.search(r"[^\w./-]", text, re.ASCII) and Path(text).exists()
    return f"{key}={as_typed(text)}" if is_odd_path else override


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
    keys = set(map(_key_of, overrides))
    if "env.id" in keys and not keys & {"env", "experiment"} and not catalog.primary:
        overrides = ["env=gym", *overrides]  # The default environment's tuning would not suit another.
    for line, override in zip(overrides, parse(overrides), strict=True):
        key = override.key_or_group
        if key.partition(".")[0] in ("suggested", *RECORDED):
            raise UsageError(f"{key} is not a setting. Set network.hidden, replay.capacity and so on directly.")
        if is_for_hydra(line) and not key.replace("/", ".").startswith(_HYDRA_KEYS_IN_USE):
            raise UsageError(f"{key} has no effect, since rlx keeps its own folders and logs. Use run_dir=FOLDER.")
        if key in HYDRA_GROUPS and not override.is_sweep_override():
            _check_plugin(key, str(override.value()), catalog)
        if is_for_hydra(line):
            is_for_search = key.startswith("hydra.sweeper.") and not override.is_delete()
            lines.append("++" + line.lstrip("+") if is_for_search else line)
        elif override.is_delete():
            # A setting is turned off by null. Only the arguments of a user's own class can be left out.
            is_setting = key not in GROUPS and not key.startswith(("env.kwargs.", "network."))
            lines.append(f"++{key}=null" if is_setting else line)
        elif key == "experiment" and override.value() is None:
            lines.append(_NO_EXPERIMENT)
        elif key in GROUPS:
            for name in override.sweep_string_iterator() if override.is_sweep_override() else [override.value()]:
                if (key, name) != ("experiment", "null"):
                    catalog.require(key, str(name))
            lines.append(line.lstrip("+"))
        else:
            lines.append("++" + line.lstrip("+"))
    return lines


def _check_plugin(group: str, option: str, catalog: Catalog) -> None:
    if group in _PLUGIN_EXTRAS:
        prefix, module, extra = _PLUGIN_EXTRAS[group]
        if option.startswith(prefix):
            import_extra(module, f"{group}={option}", extra)
    if option not in (options := hydra_options(group, catalog)):
        raise UsageError(f"Unknown {group}={option}. {did_you_mean(option, options)}")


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
