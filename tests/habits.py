"""Environments with the habits, and the mistakes, that people bring."""

import random

import numpy as np
import torch
from gymnasium import spaces

from probes import Probe, register


@register(time_limit=5)
class Sloppy(Probe):
    """Goes wrong in the way named: at once or, with `late`, only from its third step."""

    def __init__(self, fault, late=False):
        self.fault, self.late = fault, late
        self.observation_space = {
            "counts_from_one": spaces.Discrete(3),
            "stray_part": spaces.Dict(place=spaces.MultiDiscrete([3, 3]), speed=spaces.Box(0, 1, (1,))),
            "missing_part": spaces.Dict(place=spaces.Discrete(3), speed=spaces.Box(0, 1, (1,))),
            "stray_integer": spaces.Box(0, 2, (1,), np.int64),
            "fractions": spaces.Box(0, 255, (4, 4, 3), np.uint8),
            "turned_image": spaces.Box(0, 255, (4, 4, 3), np.uint8),
        }.get(fault, spaces.Box(-1, 1, (2,)))

    def is_wrong(self, fault):
        return self.fault == fault and self.time >= 3 * self.late

    def observe(self):
        wrong = {
            "counts_from_one": 3,
            "stray_part": {"place": np.array([0, -1]), "speed": np.zeros(1)},
            "missing_part": {"place": 0},
            "stray_integer": np.array([3]),
            "fractions": np.full((4, 4, 3), 0.5),
            "turned_image": np.zeros((3, 4, 4), np.uint8),
            "long": np.zeros(3),
            "short": np.zeros(1),
        }
        if self.fault in wrong and self.is_wrong(self.fault):
            return wrong[self.fault]
        return spaces.unflatten(space := self.observation_space, spaces.flatten(space, space.sample()))

    def act(self, action):
        return np.ones(2) if self.is_wrong("two_rewards") else 1.0, False

    def info(self):
        masks = {"short_mask": [1], "empty_mask": [0, 0], "mask_of_logits": [0, -np.inf]}
        if self.fault in masks:
            return {"action_mask": np.array(masks[self.fault] if self.is_wrong(self.fault) else [1, 1])}
        return {"action_mask": np.ones(2)} if self.fault == "late_mask" and self.time else {}

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        return observation if self.fault == "old_reset" else (observation, info)

    def step(self, action):
        result = super().step(action)
        return (*result[:3], {}) if self.is_wrong("old_step") else result


@register()
class TakesNoSeed(Probe):
    def reset(self):
        return self.observe()


@register()
class Untidy(Probe):
    """Its numbers come in lists and arrays, and its last observation is outside its space. It pays 1 for action 1."""

    observation_space = spaces.Tuple([spaces.Discrete(1), spaces.Box(0, 1, (2,))])

    def observe(self):
        return self.time, [[0.5, 7]]

    def act(self, action):
        return np.array([action], np.float32), np.array([True])


@register(time_limit=6)
class Dice(Probe):
    """Draws from a global generator: in every step or, with `rarely`, only in an episode's fifth."""

    def __init__(self, generator, rarely=False):
        self.generator, self.rarely = generator, rarely

    def act(self, action):
        if self.rarely and self.time != 4:
            return 0.0, False
        if self.generator == "numpy":
            return action + np.random.randn(), False
        return action + (random.random() if self.generator == "python" else torch.rand(()).item()), False


@register()
class DrawnMaze(Probe):
    """Its constructor draws what it pays."""

    def __init__(self, generator):
        self.prizes = (np.random if generator == "global" else np.random.default_rng()).random(2)

    def act(self, action):
        return self.prizes.sum(), True


@register(time_limit=50)
class Curriculum(Probe):
    """Its count of episodes changes what it pays, or when it ends, and never what it shows."""

    episodes = 0

    def __init__(self, changes):
        self.changes = changes

    def begin(self):
        self.episodes += 1

    def act(self, action):
        return (self.episodes / 100, True) if self.changes == "reward" else (0.0, self.time >= self.episodes // 5)


@register()
class WholeDial(Probe):
    action_space = spaces.Box(0, 3, (1,), np.int64)

    def act(self, action):
        return float(action[0] == 2), True


@register()
class Blind(Probe):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        pass

    def render(self):
        raise RuntimeError("no OpenGL")
