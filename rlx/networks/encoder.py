"""The first stage of every network: from stored observations to what a torso expects."""

from typing import cast

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlx.core.types import Array
from rlx.envs.observations import ObservationFormat, Part

_UNBOUNDED = 1e30  # Some environments write "no bound" as the largest float.


class ImageEncoder(nn.Module):
    """Takes one image from an observation, and puts its channels first, with those of any frames end to end.

    Bytes become floats in [0, 1], unless the torso would rather do that itself.
    """

    def __init__(self, observations: ObservationFormat, part: Part, *, channels_last: bool) -> None:
        super().__init__()
        self._columns, self._given_shape = None if observations.is_image else observations.columns(part), part.shape
        self.channels_last = channels_last
        height, width = part.shape[-3:-1] if channels_last else part.shape[-2:]
        self.shape = (part.size // (height * width), height, width)
        self.is_bytes = part.space.dtype in (np.uint8, bool)
        self.holds_pixels = part.space.dtype == np.uint8 and part.bounds[1].max() == 255
        self.keep_bytes = False

    @classmethod
    def of_whole(cls, observations: ObservationFormat) -> ImageEncoder:
        """For an observation that is one image."""
        (part,) = observations.parts
        channels_last = observations.channels_last if observations.is_image else part.channels_last
        return cls(observations, part, channels_last=channels_last)

    def arranged(self, observation: Tensor) -> Tensor:
        image = observation if self._columns is None else observation[:, self._columns].unflatten(1, self._given_shape)
        if self.channels_last:
            image = image.movedim(-1, -3)
        return image if self._columns is None else image.reshape(-1, *self.shape)

    def forward(self, observation: Tensor) -> Tensor:
        image = self.arranged(observation)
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

    def __init__(self, observations: ObservationFormat, *, rescale: bool, skips_images: bool = False) -> None:
        super().__init__()
        parts = [part for part in observations.parts if not (skips_images and part.is_image)]
        # Output i reads the packed number source[i], and either compares it with category[i] or scales it.
        categories = [values for part in parts for values in _categories(part)]
        kept = np.repeat(np.arange(len(categories)), [len(values) for values in categories])
        source = np.concatenate([np.r_[observations.columns(part)] for part in parts])[kept]
        category = np.concatenate(categories).astype(np.float32)
        scale, shift = np.concatenate([_scaling(part, rescale) for part in parts], axis=1)[:, kept]
        self.shape = (len(source),)
        self._has_discrete = not np.isnan(category).all()
        self._selects = self._has_discrete or len(parts) < len(observations.parts)
        self._has_scaling = bool((scale != 1).any() or shift.any())
        constants = {
            "source": source,
            "category": np.nan_to_num(category),
            "is_discrete": ~np.isnan(category),
        }
        for name, values in (constants | {"scale": scale, "shift": shift}).items():
            self.register_buffer(name, torch.from_numpy(np.ascontiguousarray(values)), persistent=False)

    def forward(self, packed: Tensor) -> Tensor:
        packed = (packed.index_select(-1, self.source) if self._selects else packed).float()
        if self._has_discrete:
            packed = torch.where(self.is_discrete, (packed == self.category).float(), packed)
        return self.shift.addcmul(packed, self.scale) if self._has_scaling else packed


class PartsEncoder(nn.Module):
    """A tensor for each part of an observation, by its name: an image as `ImageEncoder` gives it, or else a vector."""

    def __init__(self, observations: ObservationFormat) -> None:
        super().__init__()
        self.images = nn.ModuleList(
            ImageEncoder(observations, x, channels_last=x.channels_last) for x in observations.images
        )
        self._image_names, others = [], {}
        for part in observations.parts:
            name = ".".join(map(str, part.path)) or part.root
            if part in observations.images:
                self._image_names.append(name)
            else:
                others[name] = sum(map(len, _categories(part)))
        self._sizes = others
        self.shapes: dict[str, tuple[int, ...]] = {name: (size,) for name, size in others.items()}
        self.shapes |= {
            name: cast(ImageEncoder, x).shape for name, x in zip(self._image_names, self.images, strict=True)
        }

    def forward(self, vector: Tensor, observation: Tensor) -> dict[str, Tensor]:
        """`vector` has all but the images, encoded."""
        pieces = vector.split(list(self._sizes.values()), dim=1) if self._sizes else ()
        images = (image(observation) for image in self.images)
        return dict(zip([*self._sizes, *self._image_names], [*pieces, *images], strict=True))


class NoVector(nn.Module):
    """For an observation that holds nothing but images."""

    shape = (0,)

    def forward(self, packed: Tensor) -> Tensor:
        return packed.flatten(1)[:, :0]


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
