"""How any observation becomes one array: an image stays as it is, and the rest is packed into a vector."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rlx.core.errors import UsageError
from rlx.core.types import Array

Leaf = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


@dataclass(frozen=True)
class Part:
    """One leaf of an observation space."""

    path: tuple[str | int, ...]
    space: Leaf

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.space.shape or ())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str:
        return ".".join(map(str, ("observation", *self.path)))

    @property
    def is_categorical(self) -> bool:
        return isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)

    @property
    def is_counted(self) -> bool:
        """It takes whole numbers between bounds."""
        space = self.space
        return not isinstance(space, spaces.Box) or (np.dtype(space.dtype).kind != "f" and space.is_bounded())

    @property
    def bounds(self) -> Array:
        """The lowest and the highest value of each of its numbers."""
        space = self.space
        if isinstance(space, spaces.Box):
            return np.array([space.low.ravel(), space.high.ravel()], float)
        start = getattr(space, "start", 0)
        count = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", 2)
        return np.array([np.broadcast_to(x, self.shape).ravel() for x in (start, start + count - 1)], float)

    def of(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation


class ObservationFormat:
    """`frame_stack` says that an image's first axis holds the latest frames, which replay can share.

    An image's channels are taken to lie on its shorter end, unless `planes` says that they come first.
    """

    def __init__(self, space: spaces.Space[Any], *, frame_stack: bool = False, planes: bool = False) -> None:
        self.space = space
        self.frame_stack = frame_stack
        self.parts = list(_parts(space))
        self.is_image = isinstance(space, spaces.Box) and len(space.shape) == 3
        self.shape = self.parts[0].shape if self.is_image else (sum(part.size for part in self.parts),)
        self.channels_last = self.shape[-1] < self.shape[0] and not planes
        self.dtype = np.dtype(np.uint8 if self.is_image and space.dtype in (np.uint8, bool) else np.float32)
        self._needs_packing = not (isinstance(space, spaces.Box) and space.shape == self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def pack(self, observation: Any) -> Any:
        if not self._needs_packing:
            return observation
        return np.concatenate([part.of(observation) for part in self.parts], axis=None)

    def unpack(self, packed: Array) -> Any:
        """The observation in the form that the environment gave it."""
        if not self._needs_packing:
            return packed
        pieces = np.split(packed, np.cumsum([part.size for part in self.parts])[:-1])
        return _assemble(self.space, iter(pieces))


def _parts(space: spaces.Space[Any], path: tuple[str | int, ...] = ()) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(child, (*path, key))
    elif isinstance(space, Leaf):
        yield Part(path, space)
    else:
        raise UsageError(
            f"Observations of type {type(space).__name__} have no fixed size. Wrap the environment so that "
            "they are Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
        )


def _assemble(space: spaces.Space[Any], pieces: Iterator[Array]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(child, pieces) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(child, pieces) for child in space)
    return next(pieces).astype(space.dtype).reshape(space.shape or ())[()]
