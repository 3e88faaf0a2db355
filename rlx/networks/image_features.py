"""Convolutions that fit an image of any size and range, in front of a torso that takes vectors."""

from itertools import takewhile

import numpy as np
import torch
from torch import Tensor, nn

from rlx.envs.observations import Part
from rlx.envs.task import Task
from rlx.networks.encoder import ImageEncoder
from rlx.networks.mlp import MLP
from rlx.networks.shared_patches import convolve_pixels

FEATURES = 128
_PICTURE_SIDE = 36  # From here on it is a picture, and below a grid in which each cell counts.
_WIDEST_MAP = 11


class ImageFeatures(nn.Module):
    """Packed observations in; the `FEATURES` of one of their images out.

    Each channel is measured from its usual value, in units of the largest difference that random play shows. So
    pixels, small codes for objects and flags all come out near 1, whatever bounds their space declares.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, task: Task, part: Part) -> None:
        super().__init__()
        self.encoder = ImageEncoder(task.observations, part, channels_last=part.channels_last)
        channels, *sides = self.encoder.shape
        is_picture = min(sides) >= _PICTURE_SIDE
        if is_picture and self.encoder.is_bytes:
            self.is_eager_on_cpu = True  # Finding equal patches reads the pixels, which no trace can.

        self.convolutions = nn.ModuleList()
        kernels: list[tuple[int, int]] = []

        def add(outputs: int, least_kernel: int, stride: int) -> None:
            nonlocal channels, sides
            # The kernel grows until the last one ends on the edge, so that no row or column goes unseen.
            height, width = (least_kernel + (side - least_kernel) % stride for side in sides)
            kernels.append((height, width))
            self.convolutions.append(nn.Conv2d(channels, outputs, (height, width), stride))
            channels, sides = outputs, [(sides[0] - height) // stride + 1, (sides[1] - width) // stride + 1]

        add(16, *(4, 4) if is_picture else (3, 1))
        while max(sides) > _WIDEST_MAP and min(sides) >= 4:
            add(32, 3, 2)
        if min(sides) >= 5:
            add(32, 3, 1)
        self.convolutions.to(memory_format=torch.channels_last)
        self.dense = MLP((*sides, channels), hidden=[FEATURES], layer_norm=True)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.bias)
        self._square_layers = len(list(takewhile(lambda kernel: kernel[0] == kernel[1], kernels)))

        seen = self.encoder.arranged(torch.from_numpy(task.sample_observations)).transpose(0, 1).flatten(1).float()
        centre = seen.nan_to_num(0, 0, 0).median(dim=1).values
        spread = float((seen - centre[:, None]).nan_to_num(0, 0, 0).abs().max())
        declared = float(np.ptp(part.bounds))
        self.register_buffer("centre", centre)
        self.register_buffer("scale", torch.tensor(2 / (spread or (declared if 0 < declared < 1e6 else 1))))

    def forward(self, observation: Tensor) -> Tensor:
        image, layers = self.encoder.arranged(observation), list(self.convolutions)
        if hasattr(self, "is_eager_on_cpu") and self._square_layers:
            image = convolve_pixels(image.to(torch.uint8), self._to_floats, layers[: self._square_layers])
            layers = layers[self._square_layers :]
        else:
            image = self._to_floats(image).contiguous(memory_format=torch.channels_last)
        for layer in layers:
            image = layer(image).relu()
        return self.dense(image.permute(0, 2, 3, 1))

    def _to_floats(self, pixels: Tensor) -> Tensor:
        """From [rows, channels, ...]."""
        return (pixels.float() - self.centre.view(-1, *[1] * (pixels.ndim - 2))) * self.scale
