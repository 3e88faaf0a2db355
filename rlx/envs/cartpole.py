"""CartPole on Gymnasium's NumPy physics, where all copies take one step together."""

from types import SimpleNamespace

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from rlx.core.types import Array
from rlx.envs.task import Outcome, Simulator


class CartPoleSimulator(Simulator):
    """Gives the episodes of the plain environment. The vector one would draw all starts from one stream."""

    def __init__(self, copies: int) -> None:
        self._physics = CartPoleVectorEnv(copies)
        self._physics.reset(seed=0)
        # Checking rlx's own actions would be a fifth of each step.
        self._physics.action_space = SimpleNamespace(contains=lambda actions: True)  # type: ignore[assignment]
        self._never = np.zeros(copies, bool)
        self.observation = np.zeros((copies, 4), np.float32)

    def reset(self, seeds: dict[int, int | None]) -> None:
        physics = self._physics
        assert physics.state is not None
        self.observation = self.observation.copy()
        for copy, seed in seeds.items():
            start = np.random.default_rng(seed).uniform(physics.low, physics.high, size=4)
            physics.state[:, copy] = self.observation[copy] = start

    def step(self, actions: Array, active: Array) -> Outcome:
        # An idle copy goes back to the centre, or it would spin faster without end.
        self._physics.prev_done = ~active
        self.observation, reward, terminated, _, _ = self._physics.step(actions)
        return Outcome(reward, terminated, self._never, terminal=terminated)

    def close(self) -> None:
        self._physics.close()
