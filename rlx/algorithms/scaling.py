"""Running statistics that keep a network's inputs and values near 1. Each seed has its own."""

import numpy as np
import torch

from rlx.backend.stacked_module import StackedModule
from rlx.core.moments import Moments
from rlx.core.state import Stateful
from rlx.core.types import Array


class ObservationScaling(Stateful):
    """Sets these networks' normalisers, whose buffers go into policy files and exports."""

    saved = ("_moments",)

    def __init__(self, *stacks: StackedModule, encoder: str = "features.encoder") -> None:
        self._encoder, self._device = stacks[0].modules[0].get_submodule(encoder), stacks[0].weights.device
        self._buffers = [(stack.buffers["normaliser.shift"], stack.buffers["normaliser.scale"]) for stack in stacks]
        self._moments = Moments(tuple(self._buffers[0][0].shape))

    def add(self, observations: Array) -> None:
        inputs = self._encoder(torch.as_tensor(observations, device=self._device))
        self._moments.add(inputs.numpy(force=True))
        # A number that has not varied yet is left at its own scale.
        scale = np.where(self._moments.variance > 1e-12, self._moments.variance, 1) ** -0.5
        for shift_buffer, scale_buffer in self._buffers:
            scale_buffer.copy_(torch.from_numpy(scale))
            shift_buffer.copy_(torch.from_numpy(-self._moments.mean * scale))

    def follow_loaded_weights(self, steps: int) -> None:
        shift, scale = (buffer.numpy(force=True).astype(float) for buffer in self._buffers[0])
        if (scale != 1).any() or shift.any():  # Otherwise they are as they were made, and were not loaded.
            self._moments.count, self._moments.mean[:], self._moments.variance[:] = steps, -shift / scale, scale**-2


class ReturnScaling(Stateful):
    """Sets an `ActorCritic`'s `scale` to the root mean square of each episode's discounted rewards so far."""

    saved = ("_moments", "_sums")

    def __init__(self, stack: StackedModule, copies_per_seed: int, gamma: float) -> None:
        self._scale, self._gamma = stack.buffers["scale"], gamma
        self._moments = Moments(tuple(self._scale.shape))
        self._sums = np.zeros((len(self._scale), copies_per_seed))

    def add(self, reward: Array, ended: Array) -> None:
        """Both are shaped [time, seeds, copies]."""
        sums, carried = np.empty(reward.shape), self._gamma * ~ended
        for time in range(len(reward)):
            sums[time] = self._sums + reward[time]
            self._sums = sums[time] * carried[time]
        self._moments.add(sums.swapaxes(0, 1).reshape(len(self._scale), -1, 1))
        size = np.sqrt(self._moments.variance + self._moments.mean**2)
        self._scale.copy_(torch.from_numpy(np.where(size > 0, size, 1)))

    def follow_loaded_weights(self, steps: int) -> None:
        if ((scale := self._scale.numpy(force=True).astype(float)) != 1).any():
            self._moments.count, self._moments.variance[:] = steps, scale**2
