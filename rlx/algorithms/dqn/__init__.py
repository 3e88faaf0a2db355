"""Deep Q-learning."""

from rlx.algorithms.dqn.algorithm import DQN

__all__ = ["DQN"]
