"""Joins an encoder to a torso: any module that maps a batch of inputs to a batch of feature vectors."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rlx.core.component import Component
from rlx.core.errors import UsageError
from rlx.envs.task import Task
from rlx.networks.encoder import ImageEncoder, NoVector, VectorEncoder
from rlx.networks.image_features import FEATURES, ImageFeatures
from rlx.networks.mlp import Dense


@dataclass(frozen=True)
class MakeTorso:
    """Makes the config's network, for inputs of some shape."""

    network: Component
    task: Task

    def __call__(self, shape: tuple[int, ...]) -> nn.Module:
        return self.network(input_shape=shape, task=self.task)

    @property
    def convolves(self) -> bool:
        """It takes a vector, in which each image of the observation is some features."""
        return bool(self.task.observations.images) and getattr(self.network.arguments, "convolve", False) is True

    @property
    def takes_image(self) -> bool:
        """It takes the whole observation as [channels, height, width]."""
        form = self.task.observations
        is_one_image = len(form.parts) == len(form.images) == 1
        return not self.convolves and (form.is_image or (is_one_image and hasattr(self.network.target, "needs_image")))


class Features(nn.Module):
    """Stored observations in, `size` features out. A vector may be followed by `extra_inputs` more numbers."""

    def __init__(self, task: Task, make_torso: MakeTorso, extra_inputs: int = 0) -> None:
        super().__init__()
        observations = task.observations
        images = observations.images if make_torso.convolves else []
        self.encoder: ImageEncoder | VectorEncoder | NoVector
        if make_torso.takes_image:
            self.encoder = ImageEncoder.of_whole(observations)
        elif len(images) == len(observations.parts):
            self.encoder = NoVector()
        else:
            self.encoder = VectorEncoder(observations, rescale=task.rescale, skips_images=bool(images))
        self.has_vector = isinstance(self.encoder, VectorEncoder)
        self.images = nn.ModuleList(ImageFeatures(task, part) for part in images)
        *leading, last = self.encoder.shape
        self.torso = make_torso((*leading, FEATURES * len(images) + last + extra_inputs))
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
        return self.of_encoded(self.encoder(observation), observation, *extra)

    def of_encoded(self, inputs: Tensor, observation: Tensor, *extra: Tensor) -> Tensor:
        """`inputs` are the encoder's outputs, which may have been normalised."""
        if self.images or extra:
            vectors = [inputs] if self.has_vector else []
            inputs = torch.cat([*(image(observation) for image in self.images), *vectors, *extra], dim=1)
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
        self._joins_late = bool(extra_inputs) and make_torso.takes_image
        self.features = Features(task, make_torso, 0 if self._joins_late else extra_inputs)
        size = self.features.size
        joining = [Dense(size + extra_inputs, size), nn.ReLU()] if self._joins_late else []
        self.head = nn.Sequential(*joining, Dense(size, outputs))

    def forward(self, observation: Tensor, *extra: Tensor) -> Tensor:
        if self._joins_late:
            return self.head(torch.cat([self.features(observation), *extra], dim=1))
        return self.head(self.features(observation, *extra))
