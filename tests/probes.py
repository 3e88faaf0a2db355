"""Tiny environments and networks whose right answers are known."""

import os
import signal
import sys
from pathlib import Path

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import nn


def register(time_limit=None):
    def decorate(cls):
        gymnasium.register(f"{cls.__name__}-v0", f"{cls.__module__}:{cls.__name__}", max_episode_steps=time_limit)
        return cls

    return decorate


class Probe(gymnasium.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.begin()
        return self.observe(), self.info()

    def step(self, action):
        assert self.action_space.contains(action)
        reward, terminated = self.act(action)
        self.time += 1
        return self.observe(), reward, terminated, self.truncated(), self.info()

    def begin(self):
        pass

    def observe(self):
        return np.ones(1, np.float32)

    def act(self, action):
        return 1.0, False

    def truncated(self):
        return False

    def info(self):
        return {}


@register(time_limit=5)
class Forever(Probe):
    """One state that pays 1, cut by a time limit."""


@register()
class Endless(Probe):
    pass


@register()
class CutsItself(Probe):
    def truncated(self):
        return self.time >= 5


@register(time_limit=5)
class BreaksPastLimit(Probe):
    def act(self, action):
        return np.ones(5)[self.time], False


@register()
class Countdown(Probe):
    """Pays `pay` a step and shows the steps left."""

    def __init__(self, length=1, pay=1.0):
        self.length, self.pay = length, pay

    def observe(self):
        return np.array([self.length - self.time], np.float32)

    def act(self, action):
        return self.pay, self.time + 1 == self.length


@register(time_limit=4)
class Clock(Probe):
    """Shows (episode, t). It ends at random or at the limit, and its count of episodes outlives a reset."""

    observation_space = spaces.Box(0, np.inf, (2,))
    episode = -1

    def begin(self):
        self.episode += 1

    def observe(self):
        return np.array([self.episode, self.time], np.float32)

    def act(self, action):
        return 1.0, self.np_random.random() < 0.2


@register()
class Guess(Probe):
    """Pays 1 for the action that the observation shows, in any of several kinds of space."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, kind="offset", render_mode=None):
        self.kind, self.render_mode = kind, render_mode
        self.observation_space = {
            "offset": spaces.Discrete(4, start=10),
            "nested": spaces.Dict(
                noise=spaces.Box(-1, 1, (2, 2), np.float64),
                pair=spaces.Tuple((spaces.MultiBinary(2), spaces.MultiDiscrete([3, 2], start=[5, 0]))),
            ),
            "bool_image": spaces.Box(0, 1, (5, 5, 3), bool),
            "pixels": spaces.Box(0, 255, (40, 42, 3), np.uint8),
        }[kind]

    def begin(self):
        self.answer = int(self.np_random.integers(3))

    def observe(self):
        if self.kind == "offset":
            return 10 + (3 if self.time else self.answer)
        if self.kind == "nested":
            bits = self.np_random.integers(2, size=2).astype(np.int8)
            return {"noise": self.np_random.uniform(-1, 1, (2, 2)), "pair": (bits, np.array([5 + self.answer, 1]))}
        image = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        image[1:-1, 1:-1, self.answer] = self.observation_space.high.max()
        return image

    def act(self, action):
        return float(action == self.answer - 1), True

    def render(self):
        return np.full((8, 8, 3), 100 * self.time, np.uint8)


@register(time_limit=5)
class Forbidden(Probe):
    """Action 1 is never legal, and action 2 pays more than action 0."""

    action_space = spaces.Discrete(3)

    def act(self, action):
        assert action != 1
        return action / 2, False

    def info(self):
        return {"action_mask": np.array([1, 0, 1], np.int8)}


@register()
class Temptation(Probe):
    """One step. Action 2 pays 100 and is not legal, and action 1 pays 1. `given` says where the mask is."""

    action_space = spaces.Discrete(3)

    def __init__(self, given="method"):
        self.given = given
        if given == "observation":
            self.observation_space = spaces.Dict(observation=Probe.observation_space, action_mask=spaces.MultiBinary(3))
        if given == "method":
            self.action_masks = lambda: np.array([True, True, False])

    def observe(self):
        seen = super().observe()
        return (
            {"observation": seen, "action_mask": np.array([1, 1, 0], np.int8)} if self.given == "observation" else seen
        )

    def act(self, action):
        return [0.0, 1.0, 100.0][action], True


@register(time_limit=10)
class Fragile(Probe):
    """Goes wrong on the 41st step of one copy, the `victim`-th to be stepped, unless a file `mended` exists."""

    stepped = 0

    def __init__(self, fault="none", victim=0):
        self.fault, self.victim, self.steps = fault, victim, 0

    @property
    def is_broken(self):
        return self.steps == 41 and self.number == self.victim and not Path("mended").exists()

    def act(self, action):
        if self.steps == 30:  # The copies that rlx tries before a run take fewer steps.
            self.number, Fragile.stepped = Fragile.stepped, Fragile.stepped + 1
        self.steps += 1
        if self.is_broken:
            if self.fault == "raise":
                raise RuntimeError("the simulator fell over")
            if self.fault == "exit":
                sys.exit(3)
            if self.fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
        return {"reward": np.nan, "huge": 1e30}.get(self.fault, 1.0) if self.is_broken else 1.0, False

    def observe(self):
        return np.full(1, np.inf if self.fault == "observation" and self.is_broken else 1, np.float32)


@register(time_limit=7)
class Unseedable(Probe):
    def observe(self):
        return np.random.default_rng().random(1, np.float32)


@register()
class Wordy(Probe):
    observation_space = spaces.Text(5)


@register(time_limit=5)
class Loop(Probe):
    """`Forever`, for tables."""

    observation_space = spaces.Discrete(1, start=7)

    def observe(self):
        return 7


@register()
class Corridor(Probe):
    """Visits states 0, 1, 0, 2 and is paid 1, 2, 4, 8, whatever it does."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(1)

    def observe(self):
        return [0, 1, 0, 2, 3][self.time]

    def act(self, action):
        return 2.0**self.time, self.time == 3


@register()
class Aim(Probe):
    """Pays most for the action (12, −observation). Its observations are far from unit size."""

    observation_space = spaces.Box(1000, 1004, (1,))
    action_space = spaces.Box(np.array([10, -4], np.float32), np.array([20, 0], np.float32))

    def begin(self):
        self.goal = self.np_random.uniform(1, 3)

    def observe(self):
        return np.array([1000 + self.goal], np.float32)

    def act(self, action):
        return -1000 * float(((action[0] - 12) / 5) ** 2 + ((action[1] + self.goal) / 2) ** 2), True


class Regularised(nn.Module):
    """An ordinary network: BatchNorm, dropout, a frozen layer, an unused one, and a branch on a value."""

    def __init__(self, input_shape, width: int = 16):
        super().__init__()
        self.frozen = nn.Linear(input_shape[0], width).requires_grad_(False)
        self.layers = nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width), nn.Dropout(0.3), nn.ReLU())
        self.unused = nn.Linear(1, 1)

    def forward(self, inputs):
        inputs *= 2
        if not torch.compiler.is_compiling() and inputs.abs().max().item() > 1e9:
            inputs = inputs.clamp(-1e9, 1e9)
        return self.layers(self.frozen(inputs))


class Recorded(nn.Sequential):
    def __init__(self, input_shape):
        super().__init__(nn.Linear(input_shape[0], 16), nn.BatchNorm1d(16), nn.Dropout(0.3), nn.Tanh())


class NotFlat(nn.Module):
    def forward(self, inputs):
        return inputs[:, None]


def distance_potential(observation):
    return 3.0 * observation[0] + 1
