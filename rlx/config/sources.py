"""Where Hydra finds configs: among the built-in ones, and in a user's own folder."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.default_element import GroupDefault
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.version import setbase
from omegaconf import OmegaConf

from rlx.config.catalog import GROUPS, Catalog
from rlx.config.resolvers import register_resolvers

register_resolvers()

HYDRA_GROUPS = ("hydra/launcher", "hydra/sweeper", "hydra/sweeper/sampler", "hydra/sweeper/pruner")
_OWN_PRIMARY = "rlx_primary"


@contextmanager
def hydra_for(catalog: Catalog) -> Iterator[Hydra]:
    """One that is not Hydra's global instance, so that it also works inside a sweeper or a user's Hydra app."""
    setbase("1.3")
    search_path = create_config_search_path("pkg://rlx.conf")
    if catalog.user_folder:
        SourcesRegistry.instance().register(_OwnFiles)
        search_path.append("user", f"{_OwnFiles.scheme()}://{catalog.user_folder.resolve()}", SearchPathQuery("main"))
    # Hydra's plugin for Optuna would impose its schemas on rlx's files. A user's own app may still need them.
    schemas = ConfigStore.instance().repo["hydra"]["sweeper"]
    hidden = {name: schemas.pop(name) for name in ("optuna.yaml", "sampler") if name in schemas}
    try:
        yield Hydra("rlx", ConfigLoaderImpl(search_path))
    finally:
        schemas.update(hidden)


def hydra_options(group: str, catalog: Catalog) -> list[str]:
    with hydra_for(catalog) as hydra:
        return hydra.config_loader.get_group_options(group)


def primary_name(catalog: Catalog) -> str:
    """The config that Hydra starts from. A user's own comes after rlx's, and may have any name, even the same."""
    if catalog.primary is None or catalog.primary.is_of_a_run:
        return "config"
    own = catalog.primary.content.get("defaults") or []
    entries = [entry for entry in (own if isinstance(own, list) else [own]) if entry != "config"]
    # Hydra wants the choices that overrule others last.
    choices = [_overruling(entry) for entry in entries if _overruling(entry)]
    files = [entry for entry in entries if not _overruling(entry)]
    defaults = ["config", *files, *["_self_"] * ("_self_" not in files), *choices]
    ConfigStore.instance().store(_OWN_PRIMARY, catalog.primary.content | {"defaults": defaults})
    return _OWN_PRIMARY


def _overruling(entry: Any) -> dict[str, Any]:
    """An entry of a defaults list as an override, if it chooses in a group that rlx's config has chosen in."""
    pairs = entry.items() if isinstance(entry, dict) else ()
    chosen = {str(key).removeprefix("override ").lstrip("/"): (key, option) for key, option in pairs}
    return {
        f"override {group}": option
        for group, (key, option) in chosen.items()
        if group in (*GROUPS, *HYDRA_GROUPS) or str(key).startswith("override ")
    }


class ConfigFile(NamedTuple):
    name: str  # A built-in file's path within conf/, or the path of a user's own.
    content: Any  # Unresolved, and placed under its package.
    choices: dict[str, Any]  # The option that its defaults list names for each group.


def files_of(overrides: Sequence[str], catalog: Catalog) -> list[ConfigFile]:
    """The files that Hydra merges for these overrides, in its order."""
    with hydra_for(catalog) as hydra:
        return _files_of(overrides, catalog, hydra.config_loader)


def _files_of(overrides: Sequence[str], catalog: Catalog, loader: Any) -> list[ConfigFile]:
    primary = primary_name(catalog)
    parsed, repository = loader._parse_overrides_and_create_caching_repo(primary, list(overrides))
    files = []
    for default in create_defaults_list(repository, primary, parsed, prepend_hydra=True, skip_missing=True).defaults:
        loaded = loader._load_single_config(default, repository)
        is_own_primary = default.config_path == _OWN_PRIMARY
        if loaded.provider == "hydra" or (loaded.is_schema_source and not is_own_primary):
            continue
        name = posixpath.normpath(ConfigSource._normalize_file_name(str(default.config_path)))
        if catalog.user_folder and loaded.provider == "user":
            name = str(catalog.user_folder / name)
        if catalog.primary and is_own_primary:
            name = catalog.primary.name
        entries = [entry for entry in loaded.defaults_list or () if isinstance(entry, GroupDefault)]
        choices = {str(entry.group).lstrip("/"): entry.value for entry in entries}
        files.append(ConfigFile(name, OmegaConf.to_container(loaded.config), choices))
    return files


class _OwnFiles(FileConfigSource):
    """Hydra misses a `# @package` line that follows a byte-order mark or `---`, and misplaces the whole file."""

    @staticmethod
    def scheme() -> str:
        return "own"

    def load_config(self, config_path: str) -> ConfigResult:
        result = super().load_config(config_path)
        text = Path(self.path, self._normalize_file_name(config_path)).read_text("utf-8-sig")
        result.header = self._get_header_dict(text.lstrip().removeprefix("---"))
        return result
