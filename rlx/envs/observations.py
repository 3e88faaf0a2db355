"""How any observation becomes one array: an image stays as it is, and the rest is packed into a vector."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
from gymnasium import spaces

from rlx.core.errors import UsageError
from rlx.core.types import Array

Leaf = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary

# The shorter side of an image: with channels, grey in bytes, and grey in other numbers.
_SMALLEST_GRID, _SMALLEST_GREY_BYTES, _SMALLEST_GREY = 5, 10, 32


@dataclass(frozen=True)
class Part:
    """One leaf of a space of observations, or of actions."""

    path: tuple[str | int, ...]
    space: Leaf
    root: str = "observation"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.space.shape or ())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str:
        return ".".join(map(str, (self.root, *self.path)))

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

    @property
    def channels_last(self) -> bool:
        """For an image. Its two sides are taken to be the axes that are equal or, failing that, the longer ones."""
        if len(self.shape) < 3:
            return False
        first, middle, last = self.shape[-3:]
        return first == middle or (middle != last and last < first)

    @property
    def sides(self) -> tuple[int, ...]:
        return self.shape[-3:-1] if self.channels_last else self.shape[-2:]

    @property
    def is_image(self) -> bool:
        """Grey, in colour, or a stack of either. A table of features has two axes too, but is small or not bytes."""
        if not isinstance(self.space, spaces.Box | spaces.MultiBinary) or not 2 <= len(self.shape) <= 4:
            return False
        if len(self.shape) > 2:
            return min(self.sides) >= _SMALLEST_GRID
        return min(self.sides) >= (_SMALLEST_GREY_BYTES if np.dtype(self.space.dtype).itemsize == 1 else _SMALLEST_GREY)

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
        self.parts = list(parts_of(space, "observation"))
        self.images = [] if planes else [part for part in self.parts if part.is_image]
        self.is_image = isinstance(space, spaces.Box) and len(space.shape) == 3
        self.shape = self.parts[0].shape if self.is_image else (sum(part.size for part in self.parts),)
        self.channels_last = self.shape[-1] < self.shape[0] and not planes
        is_bytes = all(isinstance(p.space, spaces.Box) and p.space.dtype in (np.uint8, bool) for p in self.parts)
        self.dtype = np.dtype(np.uint8 if is_bytes and (self.is_image or self.images) else np.float32)
        self._needs_packing = not (isinstance(space, spaces.Box) and space.shape == self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def columns(self, part: Part) -> slice:
        """Where it lies in a packed observation, once that is flat."""
        start = sum(other.size for other in takewhile(lambda other: other is not part, self.parts))
        return slice(start, start + part.size)

    def pack(self, observation: Any) -> Any:
        if not self._needs_packing:
            return observation
        return np.concatenate([part.of(observation) for part in self.parts], axis=None)

    def unpack(self, packed: Array) -> Any:
        """The observation in the form that the environment gave it."""
        if not self._needs_packing:
            return packed
        pieces = np.split(packed, np.cumsum([part.size for part in self.parts])[:-1])
        return assemble(self.space, iter(pieces))


def parts_of(space: spaces.Space[Any], root: str, path: tuple[str | int, ...] = ()) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from parts_of(child, root, (*path, key))
    elif isinstance(space, Leaf):
        yield Part(path, space, root)
    else:
        raise UsageError(
            f"{root.capitalize()}s of type {type(space).__name__} have no fixed size. Wrap the environment so that "
            "they are Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
        )


def assemble(space: spaces.Space[Any], pieces: Iterator[Array]) -> Any:
    """One element of the space, from the numbers of each of its parts."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(child, pieces) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(child, pieces) for child in space)
    return next(pieces).astype(space.dtype).reshape(space.shape or ())[()]


def stacked(space: spaces.Space[Any], items: list[Any]) -> Any:
    """Elements of the space as one batch, in its own nesting."""
    if isinstance(space, spaces.Dict):
        return {key: stacked(child, [item[key] for item in items]) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(stacked(child, [item[index] for item in items]) for index, child in enumerate(space))
    return np.array(items, space.dtype)
