"""Choosing actions that are not the best known."""

import numpy as np

from rlx.core.types import Array


def epsilon_greedy(best: Array, epsilon: float, uniform: Array, actions: int, action_mask: Array | None) -> Array:
    """With probability ε, any legal action in place of the best. `uniform` has one draw in [0, 1) a choice."""
    if epsilon == 0:
        return best
    # Given that a draw is below ε, draw / ε is again uniform, and can pick the action.
    pick = uniform / epsilon
    if action_mask is None:
        random = (np.minimum(pick, 1) * actions).astype(np.int64)
    else:
        legal_so_far = action_mask.cumsum(axis=-1)
        random = (legal_so_far > pick[..., None] * legal_so_far[..., -1:]).argmax(axis=-1)
    return np.where(pick < 1, random, best)
