"""Classic control on Gymnasium's own NumPy physics, where all copies take one step together."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.acrobot import AcrobotEnv
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.envs.classic_control.pendulum import PendulumEnv, angle_normalize

from rlx.core.types import Array
from rlx.envs.builtin.memory import POSITIONS
from rlx.envs.task import Outcome, Simulator


class CartPoleSimulator(Simulator):
    """Gives the episodes of the plain environment. The vector one would draw all starts from one stream."""

    least_copies = 1  # Below this, plain environments are quicker.
    seen = slice(None)

    def __init__(self, copies: int) -> None:
        self._physics = CartPoleVectorEnv(copies)
        self._physics.reset(seed=0)
        # Checking rlx's own actions would be a fifth of each step.
        self._physics.action_space = SimpleNamespace(contains=lambda actions: True)  # type: ignore[assignment]
        self._never = np.zeros(copies, bool)
        self.observation = np.zeros((copies, 4), np.float32)[:, self.seen]

    def reset(self, seeds: dict[int, int | None]) -> None:
        physics = self._physics
        assert physics.state is not None
        self.observation = self.observation.copy()
        for copy, seed in seeds.items():
            start = np.random.default_rng(seed).uniform(physics.low, physics.high, size=4)
            physics.state[:, copy], self.observation[copy] = start, start[self.seen]

    def step(self, actions: Array, active: Array) -> Outcome:
        # An idle copy goes back to the centre, or it would spin faster without end.
        self._physics.prev_done = ~active
        observation, reward, terminated, _, _ = self._physics.step(actions)
        self.observation = observation[:, self.seen]
        return Outcome(reward, terminated, self._never, terminal=terminated)

    def close(self) -> None:
        self._physics.close()


class CartPoleNoVelocitySimulator(CartPoleSimulator):
    seen = POSITIONS


class _Swinging(Simulator):
    """One plain environment whose state has a column for each copy. A second one draws the starts."""

    def __init__(self, make: Callable[[], Any], copies: int) -> None:
        self._physics, self._starter = make(), make()
        self.observation = np.tile(self._starter.reset(seed=0)[0], (copies, 1))
        self._physics.state = np.zeros((len(self._starter.state), copies))
        self._never = np.zeros(copies, bool)

    def reset(self, seeds: dict[int, int | None]) -> None:
        self.observation = self.observation.copy()
        for copy, seed in seeds.items():
            self.observation[copy], _ = self._starter.reset(seed=seed)
            self._physics.state[:, copy] = self._starter.state

    def close(self) -> None:
        self._physics.close()
        self._starter.close()


class PendulumSimulator(_Swinging):
    least_copies = 2

    def __init__(self, copies: int) -> None:
        super().__init__(PendulumEnv, copies)

    def step(self, actions: Array, active: Array) -> Outcome:
        observation, reward, *_ = self._physics.step(actions.T.astype(np.float32))
        self.observation = observation.T.copy()
        return Outcome(reward, self._never, self._never, terminal=self._never)


class AcrobotSimulator(_Swinging):
    """Gymnasium's equations of motion take arrays, but its Runge-Kutta step does not."""

    least_copies = 4

    def __init__(self, copies: int) -> None:
        super().__init__(AcrobotEnv, copies)

    def step(self, actions: Array, active: Array) -> Outcome:
        physics, torque = self._physics, np.take(AcrobotEnv.AVAIL_TORQUE, actions)
        start, dt = physics.state, physics.dt
        slopes = [np.zeros_like(start)]
        for fraction in (0, 0.5, 0.5, 1):
            slopes.append(np.array(physics._dsdt((*(start + fraction * dt * slopes[-1]), torque))[:4]))
        physics.state = state = start + dt / 6 * (slopes[1] + 2 * slopes[2] + 2 * slopes[3] + slopes[4])
        fastest = np.array([[physics.MAX_VEL_1], [physics.MAX_VEL_2]])
        state[:2], state[2:] = angle_normalize(state[:2]), state[2:].clip(-fastest, fastest)

        self.observation = physics._get_ob().T.copy()
        is_up = -np.cos(state[0]) - np.cos(state[1] + state[0]) > 1
        return Outcome(is_up - 1.0, is_up, self._never, terminal=is_up)


BATCHED: dict[str, type[CartPoleSimulator | PendulumSimulator | AcrobotSimulator]] = {
    "CartPole-v1": CartPoleSimulator,
    "CartPoleNoVelocity-v1": CartPoleNoVelocitySimulator,
    "Pendulum-v1": PendulumSimulator,
    "Acrobot-v1": AcrobotSimulator,
}
