"""Convolutional torsos. They take pixels as bytes, so that equal patches can be found and computed once."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.errors import UsageError
from rlx.core.types import Count
from rlx.envs.task import Task
from rlx.networks.encoder import ImageEncoder
from rlx.networks.mlp import MLP
from rlx.networks.shared_patches import convolve_pixels

_SMALLEST_SIDE = 36


class CNN(nn.Module, ABC):
    layers: tuple[tuple[int, int, int], ...]  # Channels, kernel and stride.
    gain = 1.0  # On He's initial weights.
    takes_bytes = needs_image = True
    is_eager_on_cpu = True  # Finding equal patches reads the pixels, which no trace can.

    def __init__(self, input_shape: tuple[int, ...], hidden: list[int], layer_norm: bool) -> None:
        super().__init__()
        if len(input_shape) != 3 or min(input_shape[1:]) < _SMALLEST_SIDE:
            raise UsageError(
                f"A convolutional network needs images of at least {_SMALLEST_SIDE}×{_SMALLEST_SIDE}, "
                f"but the observations have shape {input_shape}. Use network=mlp, which fits convolutions to any image."
            )
        channels, height, width = input_shape
        self.convolutions = nn.ModuleList()
        for outputs, kernel, stride in self.layers:
            self.convolutions.append(nn.Conv2d(channels, outputs, kernel, stride))
            channels, height, width = outputs, (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.convolutions.to(memory_format=torch.channels_last)
        self.dense = MLP((height, width, channels), hidden=hidden, layer_norm=layer_norm)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu").data.mul_(self.gain)
                nn.init.zeros_(layer.bias)

    def forward(self, image: Tensor) -> Tensor:
        return self.dense(convolve_pixels(image, self.to_floats, list(self.convolutions)).permute(0, 2, 3, 1))

    @abstractmethod
    def to_floats(self, pixels: Tensor) -> Tensor:
        """From bytes [rows, channels, ...], in the same way at every place in the image."""


class NatureCNN(CNN):
    """The network of Mnih et al. (2015). Pixels are measured from the background's brightness.

    On a bright background, Adam otherwise moves all of a filter's weights together, and can switch off
    every unit of the first layer for good.
    """

    layers = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
    background: Tensor

    def __init__(self, input_shape: tuple[int, ...], task: Task, *, hidden: list[Count], layer_norm: bool) -> None:
        super().__init__(input_shape, hidden, layer_norm)
        self.register_buffer("background", torch.tensor(task.background))

    def to_floats(self, pixels: Tensor) -> Tensor:
        return pixels.float().sub_(self.background).div_(128)


class SmallCNN(CNN):
    """A fifth of that arithmetic. It sees what differs from the scenery, and how each frame differs from the last."""

    layers = ((16, 4, 4), (32, 3, 2), (32, 3, 1))
    gain = 0.4  # LayerNorm hides the weights' size, so smaller ones learn faster at first.
    offset: Tensor

    def __init__(self, input_shape: tuple[int, ...], task: Task, *, hidden: list[Count], layer_norm: bool) -> None:
        super().__init__(input_shape, hidden, layer_norm)
        self._is_frame_stack = task.observations.frame_stack
        scenery = ImageEncoder.of_whole(task.observations).arranged(
            torch.from_numpy(task.scenery.astype(np.uint8))[None]
        )[0]
        self.register_buffer("offset", (128 - scenery // 2).contiguous())

    def forward(self, image: Tensor) -> Tensor:
        if image.dtype != torch.uint8:
            return super().forward(image)
        # Halved, the difference from the scenery still fits in a byte. ONNX gets a shift of bytes wrong.
        if torch.compiler.is_exporting():
            return super().forward(((image.float() / 2).floor() + self.offset).to(torch.uint8))
        return super().forward((image >> 1).add_(self.offset))

    def to_floats(self, pixels: Tensor) -> Tensor:
        frames = pixels.float().sub_(128).div_(16)
        if not self._is_frame_stack:
            return frames
        return torch.cat([frames[:, 1:] - frames[:, :-1], frames[:, -1:] / 2], dim=1)
