"""Where Hydra finds configs: among the built-in ones, and in a user's own folder."""

from pathlib import Path

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.plugins.config_source import ConfigResult
from hydra.version import setbase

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
