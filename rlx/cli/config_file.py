"""Finds and reads the file that --config-name and --config-path name."""

from pathlib import Path

from omegaconf import OmegaConf

from rlx.config.catalog import Catalog, Primary
from rlx.config.compose import config_errors
from rlx.config.validate import check_config
from rlx.core.errors import UsageError


def catalog_for(config_dir: Path | None, config_path: Path | None, config_name: str | None) -> Catalog:
    if config_path is None and config_name is None:
        return Catalog(config_dir)
    named = (config_path or Path()) / Path(config_name or "config").expanduser()
    places = [named, *([config_dir / named] if config_dir else [])]
    files = (file for place in places for file in (place, Path(f"{place}.yaml"), place / "config.yaml"))
    if (file := next((file for file in files if file.is_file()), None)) is None:
        if named == Path("config"):  # rlx's own.
            return Catalog(config_dir)
        raise UsageError(f"There is no config {named}. Give --config-name a YAML file, or a run's folder.")
    return Catalog(config_dir or config_path, Primary(str(file), _read(file)))


def _read(file: Path) -> dict[str, object]:
    try:
        with config_errors():
            content = OmegaConf.to_container(OmegaConf.load(file))
    except OSError as error:
        if error.errno:
            raise
        content = None  # OmegaConf's way to refuse a lone number.
    if not isinstance(content, dict):
        raise UsageError(f"{file} is not a config: it must hold keys and their values.")
    settings = {str(key): value for key, value in content.items()}
    if "about" in settings:
        from rlx.run.storage.folder import read_yaml

        if "names" not in settings:
            raise UsageError(f"{file} is not a run's config. Give the config.yaml of one run or job.")
        settings = read_yaml(file, "config")
        del settings["about"]
    if "names" in settings:
        return check_config({"overrides": [], "run_dir": None} | settings).model_dump()
    return settings
