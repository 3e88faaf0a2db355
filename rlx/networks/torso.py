"""Joins an encoder to a torso: any module that maps a batch of inputs to a batch of feature vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from rlx.core.component import Component
from rlx.core.errors import UsageError, describe
from rlx.envs.task import Task
from rlx.networks.encoder import ImageEncoder, NoVector, PartsEncoder, VectorEncoder
from rlx.networks.image_features import FEATURES, ImageFeatures
from rlx.networks.mlp import Dense
from rlx.networks.sequences import Sequences, unroll


@dataclass(frozen=True)
class MakeTorso:
    """Makes the config's network, for inputs of some shape."""

    network: Component
    task: Task
    algorithm: str

    def __call__(self, shape: tuple[int, ...] | dict[str, tuple[int, ...]]) -> nn.Module:
        return self.network(input_shape=shape, task=self.task)

    @property
    def convolves(self) -> bool:
        """It takes a vector, in which each image of the observation is some features."""
        return bool(self.task.observations.images) and getattr(self.network.arguments, "convolve", False) is True

    @property
    def takes_parts(self) -> bool:
        """It takes a dict, with a tensor for each part of the observation."""
        return getattr(self.network.target, "takes_parts", False)

    @property
    def takes_image(self) -> bool:
        """It takes the whole observation as [channels, height, width]."""
        form = self.task.observations
        is_one_image = len(form.parts) == len(form.images) == 1
        return not (self.convolves or self.takes_parts) and (
            form.is_image or (is_one_image and hasattr(self.network.target, "needs_image"))
        )


class Features(nn.Module):
    """Stored observations in, `size` features out. A vector may be followed by `extra_inputs` more numbers.

    A torso with memory is refused, unless the algorithm `carries_state`.
    """

    def __init__(
        self, task: Task, make_torso: MakeTorso, extra_inputs: int = 0, *, carries_state: bool = False
    ) -> None:
        super().__init__()
        observations = task.observations
        images = observations.images if make_torso.convolves or make_torso.takes_parts else []
        self.encoder: ImageEncoder | VectorEncoder | NoVector
        if make_torso.takes_image:
            self.encoder = ImageEncoder.of_whole(observations)
        elif len(images) == len(observations.parts):
            self.encoder = NoVector()
        else:
            self.encoder = VectorEncoder(observations, rescale=task.rescale, skips_images=bool(images))
        self._has_parts = len(observations.parts) > 1
        self.has_vector = isinstance(self.encoder, VectorEncoder)
        self.images = nn.ModuleList(ImageFeatures(task, part) for part in images if make_torso.convolves)
        self.parts = PartsEncoder(observations) if make_torso.takes_parts else None
        *leading, last = self.encoder.shape
        self._input_shape = (
            self.parts.shapes if self.parts else (*leading, FEATURES * len(images) + last + extra_inputs)
        )
        self.torso = make_torso(self._input_shape)
        if isinstance(self.encoder, ImageEncoder):
            self.encoder.keep_bytes = getattr(self.torso, "takes_bytes", False)
        self._is_built_in = type(self.torso).__module__.startswith("rlx.")
        self.state_size: int = getattr(self.torso, "state_size", 0)
        if self.state_size and not carries_state:
            raise UsageError(
                f"network={make_torso.network.name} has memory, and algo={make_torso.algorithm} cannot carry its "
                "state. Use algo=ppo, a2c, ippo or mappo; or show it the last observations, with env.frame_stack=4."
            )
        self.size = self._measure(
            torch.zeros(2, *observations.shape, dtype=getattr(torch, observations.dtype.name)), extra_inputs
        )

    @torch.no_grad()
    def _measure(self, observation: Tensor, extra_inputs: int) -> int:
        name, extra = type(self.torso).__name__, [torch.zeros(2, extra_inputs)] * bool(extra_inputs)
        inputs = self.eval()._joined(self.encoder(observation), observation, extra)
        try:
            result = self.torso(inputs, *[torch.zeros(2, self.state_size)] * bool(self.state_size))
        except Exception as error:
            raise UsageError(self._cannot_run(error)) from error
        if self.state_size:
            is_pair = isinstance(result, tuple) and len(result) == 2
            if not is_pair or getattr(result[1], "shape", None) != (2, self.state_size):
                raise UsageError(
                    f"{name} has a state_size, so its forward(inputs, state) must return (features, next_state), "
                    f"where next_state is one tensor shaped (batch, {self.state_size})."
                )
        features = result[0] if self.state_size else result
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
            found = f"shape {tuple(features.shape)}" if isinstance(features, Tensor) else type(features).__name__
            raise UsageError(
                f"{name} must return one tensor shaped (batch, features), but for a batch of 2 it returned {found}."
            )
        return features.shape[1]

    def _cannot_run(self, error: Exception) -> str:
        advice = ""
        if isinstance(error, TypeError) and "forward() missing" in str(error):
            advice = " To be given a state, it needs a `state_size`."
        elif self._has_parts and not self.parts:
            advice = " The parts come as one vector. For a dict of them, set `takes_parts = True` in the class."
        name = type(self.torso).__name__
        return f"{name} fails on a batch of inputs shaped {self._input_shape}: {describe(error)}.{advice}"

    def forward(self, observation: Tensor, *extra: Tensor) -> Tensor:
        return self.of_encoded(self.encoder(observation), observation, *extra)

    def of_encoded(self, inputs: Tensor, observation: Tensor, *extra: Tensor) -> Tensor:
        """`inputs` are the encoder's outputs, which may have been normalised."""
        return self._run(self.torso, self._joined(inputs, observation, extra))

    def of_sequences(self, inputs: Tensor, sequences: Sequences) -> tuple[Tensor, Tensor]:
        """The same, for a torso with memory. It also gives the state after the last step."""
        observation, state, first = sequences
        state = state if self._is_built_in else state.clone()
        return self._run(lambda own: unroll(self.torso, own, state, first), self._joined(inputs, observation, ()))

    def _joined(self, inputs: Tensor, observation: Tensor, extra: Sequence[Tensor]) -> Any:
        if self.parts:
            return self.parts(inputs, observation)
        if not (self.images or extra):
            return inputs
        vectors = [inputs] if self.has_vector else []
        return torch.cat([*(image(observation) for image in self.images), *vectors, *extra], dim=1)

    def _run[Result](self, torso: Callable[[Any], Result], inputs: Any) -> Result:
        if self._is_built_in:
            return torso(inputs)
        # Only a pass that is differentiated drops units out or moves running statistics.
        is_target = self.training and not torch.is_grad_enabled()
        if is_target:
            self.torso.eval()
        result = torso(tree_map(Tensor.clone, inputs))  # It may write to its input, which another pass may read.
        if is_target:
            self.torso.train()
        return result


class Network(nn.Module):
    """Features and a linear head. Extra inputs, such as a critic's action, join a vector, or an image's features."""

    def __init__(self, task: Task, make_torso: MakeTorso, outputs: int, extra_inputs: int) -> None:
        super().__init__()
        self._joins_late = bool(extra_inputs) and (make_torso.takes_image or make_torso.takes_parts)
        self.features = Features(task, make_torso, 0 if self._joins_late else extra_inputs)
        size = self.features.size
        joining = [Dense(size + extra_inputs, size), nn.ReLU()] if self._joins_late else []
        self.head = nn.Sequential(*joining, Dense(size, outputs))

    def forward(self, observation: Tensor, *extra: Tensor) -> Tensor:
        if self._joins_late:
            return self.head(torch.cat([self.features(observation), *extra], dim=1))
        return self.head(self.features(observation, *extra))
