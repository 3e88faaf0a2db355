"""What `rlx resume` may change: how long a run goes on and how it is watched, never what it learns."""

from typing import Any

from rlx.config.schema import ENDINGS, Config, as_typed, flatten
from rlx.config.validate import check_config
from rlx.core.errors import UsageError, did_you_mean

CHANGEABLE = (
    *ENDINGS,
    "eval.every",
    "eval.episodes",
    "eval.max_steps",
    "log.every",
    "checkpoint.every",
    "device",
    "threads",
    "compile",
)


def apply_changes(config: Config, changes: dict[str, Any]) -> Config:
    settings = config.model_dump()
    for key, value in changes.items():
        if key not in CHANGEABLE:
            if key in flatten(settings) or key in settings:
                raise UsageError(
                    f"{key} cannot change in a run that has started. Start a new run for that; "
                    f"resume takes {', '.join(CHANGEABLE)}."
                )
            raise UsageError(f"Unknown key {key}. {did_you_mean(key, CHANGEABLE)}")
        section, _, name = key.rpartition(".")
        (settings[section] if section else settings)[name] = value

    if config.compile is True and settings["device"] != config.device and "compile" not in changes:
        settings["compile"] = "auto"  # That choice was made for the other device.
    changed = check_config(settings)
    if config.unit == "episodes":
        if changed.steps or not changed.episodes:
            raise UsageError("This run counts episodes, so its budget is episodes=…, and steps cannot be set.")
    elif changed.episodes != config.episodes and config.episodes and config.seeds > 1:
        raise UsageError(
            "episodes cannot change in a run of several seeds, which stop at different steps. Start a new run."
        )
    if changed == config:
        return config
    return changed.model_copy(
        update={"overrides": config.overrides + [f"{k}={as_typed(v)}" for k, v in changes.items()]}
    )
