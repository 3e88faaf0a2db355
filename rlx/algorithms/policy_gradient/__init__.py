"""Methods that learn from their current policy's play, and cloning."""

from rlx.algorithms.policy_gradient.on_policy import OnPolicy

__all__ = ["OnPolicy"]
