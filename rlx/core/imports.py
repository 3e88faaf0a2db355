"""Finding the class or function that a setting names."""

import importlib
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlx.core.errors import UsageError, missing_extra


def import_named(key: str, name: str) -> Any:
    """The object called `module:attribute` or `module.attribute`, given as the setting `key`."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"{key}={name} cannot be imported: {error}. "
            "Write module:name, for a module that is installed or in the working directory."
        ) from error


def import_extra(module: str, feature: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(feature, extra) from error


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Lets settings name modules in the folder that the run was started from, or in the present one."""
    before = sys.path.copy()
    sys.path += [str(folder), str(Path.cwd())]
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path[:] = before
