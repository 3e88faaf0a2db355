"""Residual convolutions that keep a board's size."""

import torch
from torch import Tensor, nn

from rlx.core.errors import UsageError
from rlx.core.types import Count, Natural


class ResNet(nn.Module):
    is_eager_on_cpu = True  # It is bound by arithmetic, so a trace would only hold memory.

    def __init__(self, input_shape: tuple[int, ...], *, channels: Count, blocks: Natural) -> None:
        super().__init__()
        if len(input_shape) != 3:
            raise UsageError("network=resnet takes boards and images. For vectors, use network=mlp.")
        self.channels = channels
        first = nn.Conv2d(input_shape[0], channels, 3, padding=1)
        self.layers = nn.Sequential(first, nn.ReLU(inplace=True), *(Block(channels) for _ in range(blocks)))
        nn.init.kaiming_normal_(first.weight)
        self.to(memory_format=torch.channels_last)

    def maps(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs.contiguous(memory_format=torch.channels_last))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.maps(inputs).flatten(1)


class Block(nn.Module):
    """It starts as the identity, which trains well with no normalisation (Zhang et al., 2019)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        nn.init.kaiming_normal_(self.first.weight)
        nn.init.zeros_(self.second.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.second(self.first(inputs).relu_()).add_(inputs).relu_()
