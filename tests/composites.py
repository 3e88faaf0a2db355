"""Environments whose actions have several parts, or whose observations hold images."""

from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from probes import Probe, register


@register(time_limit=4)
class Dials(Probe):
    """Set three dials to what is shown. One value of the first, which is never the right one, is forbidden."""

    observation_space = spaces.MultiDiscrete([3, 3, 2])
    action_space = spaces.MultiDiscrete([3, 3, 2], start=[-1, 0, 5])

    def __init__(self, mask="flat"):
        self.mask = mask

    def observe(self):
        self.wanted = self.np_random.integers([3, 3, 2])
        self.forbidden = (self.wanted[0] + 1) % 3
        return self.wanted

    def act(self, action):
        chosen = action - self.action_space.start
        assert chosen[0] != self.forbidden
        return (chosen == self.wanted).mean(), False

    def info(self):
        parts = (np.arange(3) != self.forbidden, np.ones(3, bool), np.ones(2, bool))
        forms = {"flat": np.concatenate(parts), "nested": parts, "short": parts[0], "empty": [1] * 6 + [0] * 2}
        return {"action_mask": forms[self.mask]}


@register(time_limit=4)
class Switches(Probe):
    def __init__(self, count=3):
        self.observation_space = self.action_space = spaces.MultiBinary(count)

    def observe(self):
        self.wanted = self.np_random.integers(2, size=self.action_space.n, dtype=np.int8)
        return self.wanted

    def act(self, action):
        return (action == self.wanted).mean(), False


@register(time_limit=4)
class Cockpit(Probe):
    """A Box between two choices. The mask is a part of the observation, and forbids the top gear."""

    observation_space = spaces.Dict(
        action_mask=spaces.Dict(gear=spaces.MultiBinary(3), lamps=spaces.MultiBinary(4)), side=spaces.Discrete(2)
    )
    action_space = spaces.Dict(
        gear=spaces.Discrete(3, start=1), helm=spaces.Box(2, 6, (1,)), lamps=spaces.MultiBinary(2)
    )

    def observe(self):
        self.side = self.np_random.integers(2)
        return {"action_mask": {"gear": np.int8([1, 1, 0]), "lamps": np.ones(4, np.int8)}, "side": self.side}

    def act(self, action):
        assert action["gear"] != 3
        helm = 1 - abs(action["helm"][0] - (3 + 2 * self.side)) / 3
        return (float(action["gear"] == 1 + self.side) + helm + (action["lamps"] == [self.side, 1]).mean()) / 3, False


@register(time_limit=4)
class TwoBoxes(Probe):
    action_space = spaces.Dict(arm=spaces.Box(-3, 1, (2, 2)), grip=spaces.Box(0, 1, ()))


@register(time_limit=4)
class Spot(Probe):
    """Say on which side the spot is. With `flip`, a number beside the image says whether to answer wrongly."""

    LAYOUTS: ClassVar = {"grey": (1, 2), "last": (1, 2), "first": (2, 3), "stack": (2, 3)}

    def __init__(self, shape=(12, 12), layout="grey", dtype="uint8", bright=255, flip=False):
        self.shape, self.bright, self.flip = tuple(shape), bright, flip
        self.sides = [axis - 1 for axis in self.LAYOUTS[layout]]
        self.image_space = spaces.Box(0, 255 if dtype == "uint8" else np.inf, self.shape, dtype)
        parts = {"flip": spaces.Discrete(2), "image": self.image_space, "noise": spaces.Box(-1, 1, (2,))}
        self.observation_space = spaces.Dict(parts) if flip else self.image_space

    def observe(self):
        image = np.zeros(self.shape, self.image_space.dtype)
        plane = np.moveaxis(image, self.sides, (0, 1))
        row, self.answer, flip = self.np_random.integers([len(plane), 2, 1 + self.flip])
        plane[row, -self.answer] = self.bright  # On the very edge.
        self.answer ^= flip
        noise = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return {"flip": flip, "image": image, "noise": noise} if self.flip else image

    def act(self, action):
        return float(action == self.answer), False


@register(time_limit=4)
class Narrow(Probe):
    """Its bounds are not float32s."""

    action_space = spaces.Box(-0.3, 0.1, (8,), np.float64)


class Spoiled(gymnasium.ObservationWrapper):
    """It changes the image, and forgets the space."""

    def __init__(self, env, how):
        super().__init__(env)
        self.change = {"turn": lambda image: image.transpose(2, 0, 1), "scale": lambda image: image / 300}[how]

    def observation(self, observation):
        return observation | {"image": self.change(observation["image"])}


class ByParts(nn.Module):
    takes_parts = True

    def __init__(self, input_shape):
        super().__init__()
        assert input_shape == {"flip": (2,), "noise": (2,), "image": (3, 7, 6)}

    def forward(self, inputs):
        return torch.cat([inputs["flip"], inputs["image"][:, 0].amax(dim=1)], dim=1)


class ExpectsParts(nn.Module):
    def forward(self, inputs):
        return inputs["noise"]
