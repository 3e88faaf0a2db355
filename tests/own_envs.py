"""Environments and wrappers as users write them, with no registration."""

import ctypes
import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """Episodes last 2 to 5 steps. It sees its step, the sum of its actions, and some noise."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Discrete(3)

    def __init__(self, length=None):
        self._fixed_length, self._seen = length, np.zeros(3, np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self._length = self._fixed_length or int(self.np_random.integers(2, 6))
        self._seen[:] = 0, 0, self.np_random.normal()
        return self._seen, {"at_reset": 1}

    def step(self, action):
        self._seen += 1, action, self.np_random.normal()  # It gives the same array each time.
        steps = int(self._seen[0])
        return self._seen, float(action), steps == self._length, False, {"steps": steps}

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.full((8, 8, 3), self._seen[0] / 10)


class Demanding(Walk):
    """All that a worker could get wrong: a large image, masks, global draws, a denormal, and lasting state."""

    observation_space = spaces.Box(0, 255, (3, 64, 64), np.uint8)

    def __init__(self, remembers=False):
        super().__init__()
        self._remembers, self._episodes, self._tiny = remembers, 0, np.float32(1e-30)

    def reset(self, seed=None, options=None):
        self._episodes += self._remembers
        return self._image(), super().reset(seed=seed)[1]

    def step(self, action):
        assert self.action_masks()[action]
        _, reward, *ends, info = super().step(action)
        reward += np.random.rand() + self._episodes + (self._tiny * np.float32(1e-10) > 0)
        return self._image(), reward, *ends, info | ({"long": True} if info["steps"] == 5 else {})

    def action_masks(self):
        return np.arange(3) != int(self._seen[0]) % 3

    def _image(self):
        return np.random.randint(0, 256, (3, 64, 64), np.uint8)


class Unreliable(Walk):
    """Each copy fails at its 100th step, until there is a file called `mended`."""

    def __init__(self, fault, length=None):
        super().__init__(length)
        self._fault, self._steps = fault, 0

    def step(self, action):
        self._steps += 1
        if self._steps == 100 and not Path("mended").exists():
            if self._fault == "exit":
                os._exit(3)
            if self._fault == "segfault":
                ctypes.memset(0, 0, 1)
            if self._fault == "hang":
                time.sleep(600)
            raise OSError("the simulator fell over")
        return super().step(action)


class Slow(Walk):
    """Each step leaves the id of its process in `info`."""

    def step(self, action):
        time.sleep(0.001)
        *others, info = super().step(action)
        return *others, info | {f"process_{os.getpid()}": 1}


class Adjustable(Walk):
    bonus = 0

    def step(self, action):
        observation, reward, *others = super().step(action)
        return observation, reward + self.bonus, *others


class Chatty(Walk):
    def step(self, action):
        *others, info = super().step(action)
        odd = {'a,b\n"c"': 1, "../../up": 2, "$array": 3, 7: 4, "a b": 5, "a_b": 6}
        ignored = {"text": "1", "many": np.ones(2), "none": None, "nan": np.nan, "complex": 1j, "huge": 10**400}
        kinds = {"is_success": np.bool_(True), "cost": {"fuel": np.float32(2.5), "deep": {"er": np.array([3])}}}
        return *others, info | odd | ignored | kinds | ({"long": 8} if info["steps"] == 5 else {})


class MaskedByObservation(Walk):
    observation_space = spaces.Dict(seen=Walk.observation_space, action_mask=spaces.MultiBinary(3))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        assert self._observe()["action_mask"][action]
        _, *others = super().step(action)
        return self._observe(), *others

    def _observe(self):
        return {"seen": self._seen, "action_mask": np.int8(np.arange(3) != int(self._seen[0]) % 3)}


class CartPole(Walk):
    """It shares its name with one of Gymnasium's."""


def cartpole(limit=None):
    return gymnasium.make("CartPole-v1", max_episode_steps=limit)


def endless():
    return gymnasium.wrappers.TimeLimit(Walk(length=10**6), 12)


def nothing():
    pass


class Twice(gymnasium.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        return result if result[2] or result[3] else self.env.step(action)


class Pay(gymnasium.RewardWrapper):
    def __init__(self, env, times=1, plus=0):
        super().__init__(env)
        self._times, self._plus = times, plus

    def reward(self, reward):
        return self._times * reward + self._plus


class Tiring(gymnasium.RewardWrapper):
    steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward + 1 / self.steps


class Mirrored(gymnasium.ActionWrapper):
    def action(self, action):
        return action


class Broken(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation["image"]


class Grey(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(0, 255, (12, 12), np.uint8)

    def observation(self, observation):
        return np.full((12, 12), 1 + observation[0], np.uint8)
