"""The last stage of a policy: from its own units to the environment's."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlx.core.types import Array
from rlx.envs.task import Task

_UNBOUNDED = 1e30


class ActionSpace(nn.Module):
    """A policy acts in [−1, 1] along each bounded dimension of a Box. This maps that to the environment's units."""

    centre: Tensor
    radius: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        space = task.action_space
        self.is_continuous = task.is_continuous
        if not isinstance(space, spaces.Box):
            self.size = task.actions
            return
        low, high = (bound.ravel().astype(float).clip(-_UNBOUNDED, _UNBOUNDED) for bound in (space.low, space.high))
        is_bounded = (low < high) & (high - low < _UNBOUNDED)
        self.size = len(low)
        centre, radius = np.where(is_bounded, [(high + low) / 2, (high - low) / 2], [[0], [1]])
        for name, values in {"centre": centre, "radius": radius, "low": low, "high": high}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        return self.centre.addcmul(action, self.radius).clamp(self.low, self.high) if self.is_continuous else action

    def for_arrays(self, action: Array) -> Array:
        return self(torch.from_numpy(action)).numpy() if self.is_continuous else action

    def clipped(self, action: Array) -> Array:
        """In a policy's units, what the environment would really do."""
        if not self.is_continuous:
            return action
        return action.clip(self.inverse(self.low).numpy(), self.inverse(self.high).numpy())

    def inverse(self, action: Tensor) -> Tensor:
        return (action - self.centre) / self.radius if self.is_continuous else action
