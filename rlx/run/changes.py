"""What `rlx resume` may change: how long a run goes on and how it is watched, never what it learns."""

from typing import Any

import torch

from rlx.config.schema import CHANGEABLE, Config, as_typed, flatten
from rlx.config.validate import check_config
from rlx.core.errors import UsageError, did_you_mean
from rlx.core.machine import usable_cores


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

    automatic = settings["automatic"] = [key for key in config.automatic if key not in changes]
    if settings["device"] != config.device:
        # Those choices were made for the other device, as was a `compile=true` that is not given again.
        settings |= dict.fromkeys(automatic, "auto")
        if config.compile is True and "compile" not in changes:
            settings["compile"] = "auto"
    changed = check_config(settings)
    if config.unit == "episodes":
        if changed.steps or not changed.episodes:
            raise UsageError("This run counts episodes, so its budget is episodes=…, and steps cannot be set.")
    elif changed.episodes != config.episodes and config.episodes and config.seeds > 1:
        raise UsageError(
            "episodes cannot change in a run of several seeds, which stop at different steps. Start a new run."
        )
    if changed.model_copy(update={"automatic": config.automatic}) == config:
        return config
    return changed.model_copy(
        update={"overrides": config.overrides + [f"{k}={as_typed(v)}" for k, v in changes.items()]}
    )


def for_this_machine(config: Config) -> Config:
    """An automatic choice stands, so that rounding stays the same, unless this machine lacks the means."""
    if "device" in config.automatic and config.device.startswith("cuda") and not torch.cuda.is_available():
        return config.model_copy(update=dict.fromkeys(config.automatic, "auto"))
    if "threads" in config.automatic and config.threads != "auto" and config.threads > usable_cores():
        return config.model_copy(update={"threads": "auto"})
    return config


def refuse_budget_below(done: int, config: Config, slack: int = 1) -> None:
    if config.budget and done >= config.budget + slack:
        key = "episodes" if config.unit == "episodes" else "steps"
        raise UsageError(f"{key}={config.budget} is below the {done:,} {config.unit} already done.")


def kept_horizons(stored: Config, changed: Config) -> str | None:
    """What to tell a user who has changed the budget."""
    settings = flatten(stored.model_dump(include={"algo", "replay"}))
    schedules = [key.removesuffix(".start") for key in settings if key.endswith(".start")]
    horizons = [
        f"{key}.steps={settings[f'{key}.steps']:_}"
        for key in schedules
        if f"{key}.steps" in settings and settings[f"{key}.start"] != settings.get(f"{key}.end")
    ]
    if changed.steps == stored.steps or not horizons:
        return None
    return f"The schedules keep the horizons that the run started with: {', '.join(horizons)}."
