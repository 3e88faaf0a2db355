"""The first stage of every network: from stored observations to what a torso expects."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlx.core.types import Array
from rlx.envs.observations import ObservationFormat, Part

_UNBOUNDED = 1e30  # Some environments write "no bound" as the largest float.


class ImageEncoder(nn.Module):
    """Puts channels first. Bytes become floats in [0, 1], unless the torso would rather do that itself."""

    def __init__(self, observations: ObservationFormat) -> None:
        super().__init__()
        first, middle, last = observations.shape
        self.channels_last = observations.channels_last
        self.shape = (last, first, middle) if self.channels_last else (first, middle, last)
        space = observations.space
        self.holds_pixels = isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.high.max() == 255
        self.keep_bytes = False

    def forward(self, image: Tensor) -> Tensor:
        if self.channels_last:
            image = image.movedim(-1, -3)
        if not self.holds_pixels:
            return image.float()
        return image if self.keep_bytes else image / 255


class VectorEncoder(nn.Module):
    """Makes discrete parts one-hot. With `rescale`, maps each bounded number to [−1, 1]."""

    source: Tensor
    category: Tensor
    is_discrete: Tensor
    scale: Tensor
    shift: Tensor

    def __init__(self, observations: ObservationFormat, *, rescale: bool) -> None:
        super().__init__()
        # Output i reads the packed number source[i], and either compares it with category[i] or scales it.
        categories = [values for part in observations.parts for values in _categories(part)]
        source = np.repeat(np.arange(len(categories)), [len(values) for values in categories])
        category = np.concatenate(categories).astype(np.float32)
        scale, shift = np.concatenate([_scaling(part, rescale) for part in observations.parts], axis=1)[:, source]
        self.shape = (len(source),)
        self._has_discrete = not np.isnan(category).all()
        self._has_scaling = bool((scale != 1).any() or shift.any())
        constants = {
            "source": source,
            "category": np.nan_to_num(category),
            "is_discrete": ~np.isnan(category),
        }
        for name, values in (constants | {"scale": scale, "shift": shift}).items():
            self.register_buffer(name, torch.from_numpy(np.ascontiguousarray(values)), persistent=False)

    def forward(self, packed: Tensor) -> Tensor:
        if self._has_discrete:
            packed = packed.index_select(-1, self.source)
            packed = torch.where(self.is_discrete, (packed == self.category).float(), packed)
        return self.shift.addcmul(packed, self.scale) if self._has_scaling else packed


def _categories(part: Part) -> list[Array]:
    """For each number in the part, the values that it can take, or one NaN if it is continuous."""
    space = part.space
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return [np.array([np.nan])] * part.size
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return [start + np.arange(count) for start, count in zip(np.ravel(space.start), np.ravel(counts), strict=True)]


def _scaling(part: Part, rescale: bool) -> Array:
    """The scale and the shift of each number in the part."""
    scaling = np.array([[1], [0]], np.float32).repeat(part.size, axis=1)
    if isinstance(part.space, spaces.Box):
        low, high = part.space.low.ravel().astype(float), part.space.high.ravel().astype(float)
        if rescale:
            bounded = (high > low) & (high - low < _UNBOUNDED)
            low, high = low[bounded], high[bounded]
            scaling[:, bounded] = 2 / (high - low), -(high + low) / (high - low)
        elif part.space.dtype == np.uint8:
            scaling[0, high == 255] = 1 / 255
    return scaling
