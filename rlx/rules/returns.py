"""Returns and advantages over a stretch of play. Time is the first axis.

`discount` is γ, or 0 at a termination. `ended` also marks a time limit, where the sum stops but `next_value` counts.
"""

import numpy as np

from rlx.core.types import Array


def lambda_returns(reward: Array, discount: Array, next_value: Array, ended: Array, weight: float) -> Array:
    """The λ-return. Less the value, it is the generalised advantage estimate (Schulman et al., 2016)."""
    carried = discount * weight * ~ended
    carried[-1] = 0
    returns = reward + (discount - carried) * next_value
    for time in range(len(returns) - 2, -1, -1):
        returns[time] += carried[time] * returns[time + 1]
    return returns


def n_step_returns(reward: Array, discount: Array, next_value: Array, ended: Array, n: int) -> Array:
    """A window that the stretch or the episode cuts short bootstraps where it stops."""
    returns = reward + discount * next_value
    for _ in range(min(n, len(reward)) - 1):
        returns[:-1] = np.where(ended[:-1], returns[:-1], reward[:-1] + discount[:-1] * returns[1:])
    return returns
