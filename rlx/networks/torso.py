"""Joins an encoder to a torso: any module that maps a batch of inputs to a batch of feature vectors."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rlx.core.errors import UsageError
from rlx.envs.task import Task
from rlx.networks.encoder import ImageEncoder, VectorEncoder
from rlx.networks.mlp import Dense

MakeTorso = Callable[[tuple[int, ...]], nn.Module]


class Features(nn.Module):
    """Stored observations in, `size` features out. A vector may be followed by `extra_inputs` more numbers."""

    def __init__(self, task: Task, make_torso: MakeTorso, extra_inputs: int = 0) -> None:
        super().__init__()
        observations = task.observations
        self.encoder = (
            ImageEncoder(observations) if observations.is_image else VectorEncoder(observations, rescale=task.rescale)
        )
        self.torso = make_torso((*self.encoder.shape[:-1], self.encoder.shape[-1] + extra_inputs))
        if isinstance(self.encoder, ImageEncoder):
            self.encoder.keep_bytes = getattr(self.torso, "takes_bytes", False)
        self._is_built_in = type(self.torso).__module__.startswith("rlx.")

        observation = torch.zeros(2, *observations.shape, dtype=getattr(torch, observations.dtype.name))
        with torch.no_grad():
            features = self.eval()(observation, *[torch.zeros(2, extra_inputs)] * bool(extra_inputs))
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
            found = f"shape {tuple(features.shape)}" if isinstance(features, Tensor) else type(features).__name__
            raise UsageError(
                f"{type(self.torso).__name__} must return one tensor shaped (batch, features), "
                f"but for a batch of 2 it returned {found}."
            )
        self.size = features.shape[1]

    def forward(self, observation: Tensor, *extra: Tensor) -> Tensor:
        inputs = self.encoder(observation)
        return self.of_encoded(torch.cat([inputs, *extra], dim=1) if extra else inputs)

    def of_encoded(self, inputs: Tensor) -> Tensor:
        if self._is_built_in:
            return self.torso(inputs)
        # Only a pass that is differentiated drops units out or moves running statistics.
        is_target = self.training and not torch.is_grad_enabled()
        if is_target:
            self.torso.eval()
        features = self.torso(inputs.clone())  # It may write to its input, which another pass may read.
        if is_target:
            self.torso.train()
        return features


class Network(nn.Module):
    """Features and a linear head. Extra inputs, such as a critic's action, join a vector, or an image's features."""

    def __init__(self, task: Task, make_torso: MakeTorso, outputs: int, extra_inputs: int) -> None:
        super().__init__()
        self._joins_late = bool(extra_inputs) and task.observations.is_image
        self.features = Features(task, make_torso, 0 if self._joins_late else extra_inputs)
        size = self.features.size
        joining = [Dense(size + extra_inputs, size), nn.ReLU()] if self._joins_late else []
        self.head = nn.Sequential(*joining, Dense(size, outputs))

    def forward(self, observation: Tensor, *extra: Tensor) -> Tensor:
        if self._joins_late:
            return self.head(torch.cat([self.features(observation), *extra], dim=1))
        return self.head(self.features(observation, *extra))
