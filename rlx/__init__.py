"""Config-driven reinforcement-learning experiments."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlx.api import resume, train
    from rlx.core.errors import UsageError
    from rlx.inference.policy import Policy, load_policy
    from rlx.run.result import RunResult

__all__ = ["Policy", "RunResult", "UsageError", "load_policy", "resume", "train"]

# Imported on first use, so that `rlx --help` does not wait for torch.
_HOMES = {
    "Policy": "rlx.inference.policy",
    "RunResult": "rlx.run.result",
    "UsageError": "rlx.core.errors",
    "load_policy": "rlx.inference.policy",
    "resume": "rlx.api",
    "train": "rlx.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlx' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
