"""The convolutional network of Mnih et al. (2015)."""

import torch
from torch import Tensor, nn

from rlx.core.errors import UsageError
from rlx.core.types import Count
from rlx.networks.mlp import MLP
from rlx.networks.shared_patches import convolve_pixels

_LAYERS = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]  # Channels, kernel and stride.
_SMALLEST_SIDE = 36
_PIXEL_SCALE = 128


class NatureCNN(nn.Module):
    """Pixels are measured from the background's brightness, so that an empty patch is zero.

    On a bright background, Adam otherwise moves all of a filter's weights together, and can switch off
    every unit of the first layer for good.
    """

    background: Tensor

    def __init__(self, input_shape: tuple[int, ...], *, hidden: list[Count], layer_norm: bool) -> None:
        super().__init__()
        if len(input_shape) != 3 or min(input_shape[1:]) < _SMALLEST_SIDE:
            raise UsageError(
                f"network=nature_cnn needs images of at least {_SMALLEST_SIDE}×{_SMALLEST_SIDE}, "
                f"but the observations have shape {input_shape}. Use network=mlp."
            )
        self.register_buffer("background", torch.zeros(()))
        channels, height, width = input_shape
        self.convolutions = nn.ModuleList()
        for outputs, kernel, stride in _LAYERS:
            self.convolutions.append(nn.Conv2d(channels, outputs, kernel, stride))
            channels, height, width = outputs, (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.convolutions.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dense = MLP((height, width, channels), hidden=hidden, layer_norm=layer_norm)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.bias)

    def forward(self, image: Tensor) -> Tensor:
        return self.dense(convolve_pixels(image, self.to_floats, list(self.convolutions)).permute(0, 2, 3, 1))

    def to_floats(self, pixels: Tensor) -> Tensor:
        return pixels.float().sub_(self.background).div_(_PIXEL_SCALE)
