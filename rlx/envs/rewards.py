"""The rewards that an agent learns from. Logged returns are always the environment's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlx.core.types import Array
from rlx.envs.task import Outcome

Potential = Callable[[Array], float]


@dataclass(frozen=True)
class RewardRule:
    """Clips to [−1, 1], then scales, then adds γΦ(s′) − Φ(s) (Ng et al., 1999), with Φ = 0 at a terminal."""

    clip: bool = False
    scale: float = 1.0
    potential: Potential | None = None

    def __call__(self, outcome: Outcome, observation: Array, next_observation: Array, gamma: float) -> Array:
        reward = self.scale * (outcome.reward.clip(-1, 1) if self.clip else outcome.reward)
        if self.potential is None:
            return reward
        before = np.array([self.potential(row) for row in observation])
        after = np.array([self.potential(row) for row in next_observation])
        return reward + gamma * np.where(outcome.terminal, 0, after) - before


def mountain_car_energy(observation: Any) -> float:
    """A potential for MountainCar: the car's height, plus the height that its speed could buy, times 10."""
    position, velocity = observation
    return 10 * (np.sin(3 * position) / 3 + velocity**2 / (2 * 0.0025))
