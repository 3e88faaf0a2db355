"""Standardises a network's inputs."""

import torch
from torch import Tensor, nn


class Normaliser(nn.Module):
    """The algorithm keeps its statistics up to date."""

    shift: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.shift.addcmul(inputs, self.scale).clamp(-10, 10)
