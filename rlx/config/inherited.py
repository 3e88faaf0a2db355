"""With `init=RUN`, that run's network takes the place of the one that is tuned for the algorithm."""

from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig


def suggested_by_init(config: DictConfig) -> dict[str, Any]:
    """These go into `suggested`, so they overrule nothing of the user's. A bad source is refused later, by the run."""
    if not isinstance(init := config.get("init"), str):
        return {}
    path = Path(init).expanduser()
    try:
        # The path may lead on to a seed's folder, and a policy file in that.
        file = next(file for home in (path, *path.parents[:2]) if (file := home / "config.yaml").is_file())
        network = dict(yaml.safe_load(file.read_bytes())["network"])
        return network if network.pop("_target_") == config.network._target_ else {}
    except StopIteration, OSError, yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError:
        return {}
