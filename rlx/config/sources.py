"""Where Hydra finds configs: among the built-in ones, and in a user's own folder."""

import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.default_element import GroupDefault
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.version import setbase
from omegaconf import OmegaConf

from rlx.config.catalog import Catalog
from rlx.config.resolvers import register_resolvers

register_resolvers()


def hydra_for(catalog: Catalog) -> Hydra:
    """One that is not Hydra's global instance, so that it also works inside a sweeper or a user's Hydra app."""
    setbase("1.3")
    search_path = create_config_search_path("pkg://rlx.conf")
    if catalog.user_folder:
        SourcesRegistry.instance().register(_OwnFiles)
        search_path.append("user", f"{_OwnFiles.scheme()}://{catalog.user_folder.resolve()}", SearchPathQuery("main"))
    return Hydra("rlx", ConfigLoaderImpl(search_path))


class ConfigFile(NamedTuple):
    name: str  # A built-in file's path within conf/, or the path of a user's own.
    content: Any  # Unresolved, and placed under its package.
    choices: dict[str, Any]  # The option that its defaults list names for each group.


def files_of(overrides: Sequence[str], catalog: Catalog) -> list[ConfigFile]:
    """The files that Hydra merges for these overrides, in its order."""
    loader: Any = hydra_for(catalog).config_loader
    parsed, repository = loader._parse_overrides_and_create_caching_repo("config", list(overrides))
    files = []
    for default in create_defaults_list(repository, "config", parsed, prepend_hydra=True, skip_missing=True).defaults:
        loaded = loader._load_single_config(default, repository)
        if loaded.provider == "hydra" or loaded.is_schema_source:
            continue
        name = posixpath.normpath(ConfigSource._normalize_file_name(str(default.config_path)))
        if catalog.user_folder and loaded.provider == "user":
            name = str(catalog.user_folder / name)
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
