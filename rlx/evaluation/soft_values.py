"""Overestimation for a policy that is paid for its entropy as well."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from rlx.core.streams import Streams
from rlx.core.types import Array
from rlx.envs.rewards import RewardRule
from rlx.evaluation.episodes import Evaluator

Draw = Callable[[Array, Streams], Sequence[Array]]  # For each observation: an action drawn, its Q, and −α log π.


def soft_value_metrics(
    evaluator: Evaluator, draw: Draw, seeds: Sequence[int], occasion: int, active: Array | None
) -> dict[str, Array]:
    """The soft value Q − α log π, against the discounted sum of r − α log π that follows."""
    bonus: Array = np.zeros(0)  # Of the actions that were last drawn, which are the next to be paid for.

    def act(observation: Array, action_mask: Array | None, streams: Streams) -> tuple[Array, Array]:
        nonlocal bonus
        action, q, bonus = draw(observation, streams)
        return action, q + bonus

    def soft_reward(*step: Any) -> Array:
        return evaluator.rewards(*step) + bonus

    soft = replace(evaluator, rewards=cast(RewardRule, soft_reward), sample=True, can_sample=True)
    metrics = soft(cast(Any, act), seeds, occasion, active).metrics()
    return {tag: values for tag, values in metrics.items() if tag.startswith("value/")}
