"""A task on which taking the maximum over noisy estimates does real harm (Thrun and Schwartz, 1993)."""

from typing import Any

import gymnasium
from gymnasium.envs.classic_control.cartpole import CartPoleEnv


class NoisyCartPole(CartPoleEnv):
    """CartPole with `copies` equal actions for each push, and Gaussian noise of size `noise` on each reward.

    The true values are CartPole's. Only the estimates' errors tell the copies apart.
    """

    def __init__(self, copies: int = 10, noise: float = 2.0, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)
        if copies < 1 or noise < 0:
            raise ValueError("copies must be at least 1, and noise at least 0")
        self.action_space = gymnasium.spaces.Discrete(2 * copies)  # type: ignore[assignment]
        self._noise = noise

    def step(self, action: Any) -> Any:
        observation, reward, *rest = super().step(action % 2)
        return observation, reward + self._noise * self.np_random.standard_normal(), *rest


gymnasium.register("NoisyCartPole-v0", f"{__name__}:NoisyCartPole", max_episode_steps=200)
