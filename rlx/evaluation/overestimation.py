"""Predicted value against the discounted return that really followed (van Hasselt et al., 2016).

A time limit must not show up as bias. A perfect CartPole agent is worth 100 at γ = 0.99, yet the returns seen
before the cut at 500 steps average 80. So an episode plays on past rlx's own limit to collect rewards, though its
later states are not counted. The rest of the return is bootstrapped from the last state's value, which is taken to
have the same bias as the states that were counted. Values that are all off by one amount give exactly that gap.
"""

import math

import numpy as np

from rlx.core.types import Array

_ESTIMATED_SHARE = 0.01


def overtime(limit: int, gamma: float) -> int:
    """Steps to play past the limit, until the agent's own estimate has at most 1% of the weight.

    γ near 1 would take without end, so it is never more than 10,000 steps or, for γ = 1, the limit again.
    """
    if gamma == 1:
        return min(limit, 10_000)
    share_at_limit = gamma * (1 - gamma**limit) / (limit * (1 - gamma))
    if share_at_limit <= _ESTIMATED_SHARE:
        return 0
    return min(math.ceil(math.log(_ESTIMATED_SHARE / share_at_limit, gamma)), 10_000)


class ValueTrace:
    """Sums both values over each copy's counted states, in constant memory.

    A reward belongs to the return of every counted state before it, discounted by the distance.
    `_weight` is the sum of those discounts.
    """

    def __init__(self, copies: int) -> None:
        self.predicted = np.zeros(copies)
        self._collected = np.zeros(copies)
        self._weight = np.zeros(copies)
        self._last_value = np.zeros(copies)

    def add(
        self, playing: Array, counted: bool, value: Array, reward: Array, discount: Array, next_value: Array
    ) -> None:
        """Take in one step of the copies that are playing."""
        if counted:
            self.predicted[playing] += value[playing]
            self._weight += playing
        self._collected[playing] += self._weight[playing] * reward[playing]
        self._weight[playing] *= discount[playing]
        self._last_value[playing] = next_value[playing]

    def totals(self) -> tuple[Array, Array, Array]:
        """The predicted values, the bootstrapped returns, and the weight of the bootstrap in those."""
        return self.predicted, self._collected + self._weight * self._last_value, self._weight


def value_gap(states: Array, predicted: Array, bootstrapped: Array, weight: Array) -> Array:
    """The b that solves predicted − (bootstrapped − weight × b) = states × b. NaN where every b does."""
    seen = states - weight
    return (predicted - bootstrapped) / np.where(seen > 1e-9 * states, seen, np.nan)
