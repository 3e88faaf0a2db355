"""Config-driven reinforcement-learning experiments."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlx.algorithms.continuous import DDPG, SAC, TD3
    from rlx.algorithms.deep import Choice
    from rlx.algorithms.dqn import DQN
    from rlx.algorithms.off_policy import OffPolicy
    from rlx.algorithms.policy_gradient import OnPolicy
    from rlx.analysis.results import load_results
    from rlx.api import resume, train
    from rlx.backend import Adam, Loss
    from rlx.core.errors import UsageError
    from rlx.core.schedules import Schedule
    from rlx.inference.policy import load_policy
    from rlx.rules.q_learning import greedy, value_of
    from rlx.run.callback import Callback, Run, StopWithoutImprovement
    from rlx.run.policy import Policy
    from rlx.run.result import RunResult

__all__ = [
    "DDPG",
    "DQN",
    "SAC",
    "TD3",
    "Adam",
    "Callback",
    "Choice",
    "Loss",
    "OffPolicy",
    "OnPolicy",
    "Policy",
    "Run",
    "RunResult",
    "Schedule",
    "StopWithoutImprovement",
    "UsageError",
    "greedy",
    "load_policy",
    "load_results",
    "resume",
    "train",
    "value_of",
]

# Imported on first use, so that `rlx --help` does not wait for torch.
_HOMES = {
    "Adam": "rlx.backend",
    "Callback": "rlx.run.callback",
    "Choice": "rlx.algorithms.deep",
    "DDPG": "rlx.algorithms.continuous",
    "DQN": "rlx.algorithms.dqn",
    "Loss": "rlx.backend",
    "OffPolicy": "rlx.algorithms.off_policy",
    "OnPolicy": "rlx.algorithms.policy_gradient",
    "Policy": "rlx.run.policy",
    "Run": "rlx.run.callback",
    "RunResult": "rlx.run.result",
    "SAC": "rlx.algorithms.continuous",
    "Schedule": "rlx.core.schedules",
    "StopWithoutImprovement": "rlx.run.callback",
    "TD3": "rlx.algorithms.continuous",
    "UsageError": "rlx.core.errors",
    "greedy": "rlx.rules.q_learning",
    "load_policy": "rlx.inference.policy",
    "load_results": "rlx.analysis.results",
    "resume": "rlx.api",
    "train": "rlx.api",
    "value_of": "rlx.rules.q_learning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlx' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
