"""The cross-entropy method's choice of episodes, and its tabular update."""

import numpy as np

from rlx.core.types import Array


def is_elite(scores: Array, percentile: float) -> Array:
    return scores >= np.percentile(scores, percentile)


def blend_frequencies(policy: Array, legal: Array, states: Array, actions: Array, rate: float) -> Array:
    """Move `policy` [states, actions] toward these actions' frequencies, or toward uniform in an unvisited state."""
    counts = np.bincount(states * policy.shape[1] + actions, minlength=policy.size).reshape(policy.shape)
    counts = np.where(counts.any(axis=1, keepdims=True), counts, legal)
    return rate * counts / counts.sum(axis=1, keepdims=True) + (1 - rate) * policy
