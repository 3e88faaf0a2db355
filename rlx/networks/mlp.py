"""Dense layers."""

import math
from itertools import pairwise
from typing import Literal

from torch import Tensor, nn

from rlx.core.types import Count

_LARGE = 500_000


class Dense(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        if self.weight.numel() > _LARGE:
            # This way round, each thread streams its own rows of the weights.
            return (self.weight @ inputs.mT).mT + self.bias
        return super().forward(inputs)


class MLP(nn.Sequential):
    """With `convolve`, `Features` gives it the features of images in place of their pixels."""

    def __init__(
        self,
        input_shape: tuple[int, ...],
        *,
        hidden: list[Count],
        layer_norm: bool,
        activation: Literal["relu", "tanh"] = "relu",
        convolve: bool = False,
    ) -> None:
        super().__init__(nn.Flatten())
        for inputs, outputs in pairwise([math.prod(input_shape), *hidden]):
            self.append(Dense(inputs, outputs))
            if layer_norm:
                self.append(nn.LayerNorm(outputs))
            self.append(nn.ReLU(inplace=True) if activation == "relu" else nn.Tanh())
