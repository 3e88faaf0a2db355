"""Overestimation for a policy that is paid for its entropy as well."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from rlx.core.streams import Streams
from rlx.core.types import Array
from rlx.envs.rewards import RewardRule
from rlx.evaluation.episodes import Evaluator

# Observations and standard normal noise in; the action drawn, its Q, and −α log π out. Each is [seeds, copies, ...].
Draw = Callable[[Array, Array], tuple[Array, Array, Array]]


class _SoftPlay:
    """A policy and a reward rule, which both add the entropy bonus of the action that was last drawn."""

    def __init__(self, draw: Draw, evaluator: Evaluator, streams: Streams) -> None:
        self._draw, self._rewards, self._streams = draw, evaluator.rewards, streams
        self._action_size = math.prod(evaluator.task.action_space.shape or ())
        self._bonus = np.zeros(0)

    def act(self, observation: Array, action_mask: Array | None) -> tuple[Array, Array]:
        seeds = len(self._streams.generators)
        noise = self._streams.normal(len(observation) // seeds * self._action_size)
        action, q, bonus = self._draw(
            observation.reshape(seeds, -1, *observation.shape[1:]), noise.reshape(seeds, -1, self._action_size)
        )
        self._bonus = bonus.ravel()
        return action.reshape(len(observation), -1), q.ravel() + self._bonus

    def reward(self, *step: Any) -> Array:
        return self._rewards(*step) + self._bonus


def soft_value_metrics(
    evaluator: Evaluator, draw: Draw, seeds: Sequence[int], occasion: int, active: Array
) -> dict[str, Array]:
    """The soft value Q − α log π, against the discounted sum of r − α log π that follows."""
    play = _SoftPlay(draw, evaluator, Streams(seeds, "soft values", occasion))
    metrics = replace(evaluator, rewards=cast(RewardRule, play.reward))(play.act, seeds, occasion, active).metrics()
    return {tag: values for tag, values in metrics.items() if tag.startswith("value/")}
