"""The last stages of a policy: from its outputs to a distribution, and from its own units to the environment's."""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.streams import Streams
from rlx.core.types import Array
from rlx.envs.task import Task
from rlx.rules.policy_gradient import Categorical, Distribution, Factored, Gaussian

_UNBOUNDED = 1e30


class ActionSpace(nn.Module):
    """A policy acts in [−1, 1] along each bounded dimension of a Box. This maps that to the environment's units.

    It has `size` outputs: `logits` for the values of its choices, and then a mean for each continuous number.
    """

    centre: Tensor
    radius: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.is_continuous, self.has_rows = task.is_continuous, task.has_action_rows
        if not self.has_rows:
            self.size = self.logits = task.actions
            return
        form = task.action_format
        self._runs = [(len(list(run)), count) for count, run in groupby(form.counts)]  # Of equally long choices.
        self.logits = sum(form.counts)
        self.size = self.logits + form.size - form.choices
        low, high = (bound.clip(-_UNBOUNDED, _UNBOUNDED) for bound in (form.low, form.high))
        is_scaled = (low < high) & (high - low < _UNBOUNDED) & (np.arange(form.size) >= form.choices)
        centre, radius = np.where(is_scaled, [(high + low) / 2, (high - low) / 2], [[0], [1]])
        for name, values in {"centre": centre, "radius": radius, "low": low, "high": high}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        return self.centre.addcmul(action, self.radius).clamp(self.low, self.high) if self.has_rows else action

    def distribution(self, outputs: Tensor, action_mask: Tensor | None, log_deviation: Tensor | None) -> Distribution:
        if not self.has_rows:
            return Categorical(outputs, action_mask)
        if self.is_continuous and log_deviation is not None:
            return Gaussian(outputs, log_deviation)
        choices, start = [], 0
        for shape in self._runs:
            own = slice(start, start := start + shape[0] * shape[1])
            mask = None if action_mask is None else action_mask[..., own].unflatten(-1, shape)
            choices.append(Categorical(outputs[..., own].unflatten(-1, shape), mask))
        return Factored(choices, None if log_deviation is None else Gaussian(outputs[..., start:], log_deviation))

    def draw_noise(self, streams: Streams, rows: int) -> Array:
        """What the distribution samples by, shaped [seeds, rows, size]."""
        parts = []
        if self.logits:
            parts.append(-np.log(1e-300 - np.log(streams.uniform(rows * self.logits) + 1e-300)).astype(np.float32))
        if self.size > self.logits:
            parts.append(streams.normal(rows * (self.size - self.logits)))
        parts = [part.reshape(len(part), rows, -1) for part in parts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def for_arrays(self, action: Array) -> Array:
        return self(torch.from_numpy(action)).numpy() if self.has_rows else action

    def clipped(self, action: Array) -> Array:
        """In a policy's units, what the environment would really do."""
        if not self.has_rows:
            return action
        return action.clip(self.inverse(self.low).numpy(), self.inverse(self.high).numpy())

    def inverse(self, action: Tensor) -> Tensor:
        return (action - self.centre) / self.radius if self.has_rows else action
