"""Composes YAML files and command-line overrides into plain settings, with Hydra."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import hydra
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from rlx.config.catalog import GROUPS, Catalog
from rlx.core.errors import UsageError

Settings = dict[str, Any]


def compose(overrides: Sequence[str], catalog: Catalog | None = None) -> Settings:
    """The settings of one run, unchecked. `names` holds the option chosen in each group."""
    catalog = catalog or Catalog()
    run_dir, overrides = split_run_dir(overrides)
    for override in parse(overrides):
        if override.is_sweep_override():
            raise UsageError(
                f"{override.input_line} gives several values. Add -m to run each, or write a list as [a,b]."
            )
    with config_errors(), hydra.initialize_config_module("rlx.conf", version_base="1.3"):
        config = hydra.compose("config", for_hydra(overrides, catalog), return_hydra_config=True)
    settings = resolve(config, config.hydra.runtime.choices)
    return settings | {"run_dir": run_dir} if run_dir else settings


def resolve(config: DictConfig, choices: Any) -> Settings:
    with config_errors():
        own_keys = [str(key) for key in config if key != "hydra"]
        settings: Any = OmegaConf.to_container(
            OmegaConf.masked_copy(config, own_keys), resolve=True, throw_on_missing=True
        )
    suggested = settings.pop("suggested", {})
    if settings.get("steps") is None and settings.get("episodes") is None:
        settings["steps"] = suggested.get("steps")
    return settings | {"names": {group: choices[group] for group in GROUPS if choices.get(group)}}


def split_run_dir(overrides: Sequence[str]) -> tuple[str | None, list[str]]:
    """A path is taken as typed. Hydra's grammar would refuse brackets and accents in it."""
    is_run_dir = [override.lstrip("+").startswith("run_dir=") for override in overrides]
    paths = [override.partition("=")[2] for override, mine in zip(overrides, is_run_dir, strict=True) if mine]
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


def for_hydra(overrides: Sequence[str], catalog: Catalog) -> list[str]:
    """Lets any key through, with or without `+`, so that validation is the only judge of keys."""
    lines = []
    for line, override in zip(overrides, parse(overrides), strict=True):
        key = override.key_or_group
        if key.partition(".")[0] in ("suggested", "names"):
            raise UsageError(
                f"{key} is not a setting. Set network.hidden, replay.capacity and so on directly."
            )
        if override.is_delete() or key.startswith(("hydra.", "hydra/")):
            lines.append(line)
        elif key in GROUPS:
            for name in (
                override.sweep_string_iterator() if override.is_sweep_override() else [override.value()]
            ):
                if name is not None or key != "experiment":
                    catalog.require(key, str(name))
            lines.append(line.lstrip("+"))
        else:
            lines.append("++" + line.lstrip("+"))
    if catalog.user_folder:
        folder = catalog.user_folder.resolve().as_posix().replace("'", "\\'")
        lines.append(f"hydra.searchpath=['file://{folder}']")
    return lines


@contextmanager
def config_errors() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UsageError(f"{error.full_key} has no value. Add {error.full_key}=… to the command.") from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        # The first paragraph names the cause. The rest is search paths and the like.
        cause = str(error).strip().split("\n\n")[0].split("    full_key")[0] or str(error.__cause__)
        raise UsageError(f"The config cannot be composed: {' '.join(cause.split())}") from error
