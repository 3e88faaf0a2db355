"""Off-policy actor-critics for continuous actions."""

from rlx.algorithms.continuous.ddpg import DDPG
from rlx.algorithms.continuous.sac import SAC
from rlx.algorithms.continuous.td3 import TD3

__all__ = ["DDPG", "SAC", "TD3"]
