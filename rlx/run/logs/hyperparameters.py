"""A seed's settings, as TensorBoard and the trackers show them."""

from typing import Any

from rlx.config.schema import Config, as_typed, flatten

_LEFT_OUT = {"names", "overrides", "automatic", "run_dir", "name", "log", "checkpoint"}


def hyperparameters(config: Config, seed: int) -> dict[str, Any]:
    settings = flatten(config.model_dump(exclude=_LEFT_OUT)) | {"callbacks": as_typed(config.callbacks)}
    shown = {key: value for key, value in settings.items() if not key.endswith("_target_")}
    return config.names | shown | {"seed": seed}
