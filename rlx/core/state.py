"""What a checkpoint holds: each part names its state once, and one walk saves or restores it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np


class Stateful:
    """`saved` names the attributes that change during a run. They are restored in that order.

    An attribute may be another `Stateful`, an array, a tensor, a random generator, plain data,
    or a list or string-keyed dict of those.
    """

    saved: ClassVar[tuple[str, ...]] = ()

    def get_state(self) -> Any:
        return {name: snapshot(getattr(self, name)) for name in self.saved_names()}

    def set_state(self, stored: Any) -> None:
        for name in self.saved_names():
            current = getattr(self, name)
            if (new := restore(current, stored[name])) is not current:
                setattr(self, name, new)
        self.restored()

    def saved_names(self) -> Iterable[str]:
        return self.saved

    def restored(self) -> None:
        """Rebuild whatever follows from the saved attributes."""

    def follow_loaded_weights(self, steps: int) -> None:
        """The policy has just been given weights from another run, which had trained them for so many steps."""


@dataclass(frozen=True)
class Deferred:
    """Stands for stored state that can be read only with the live part at hand."""

    given: Callable[[Any], Any]


@dataclass(frozen=True)
class ArrayInMemory:
    """Stands where `restore` expects an array on disk."""

    array: np.ndarray

    def read(self) -> np.ndarray:
        return self.array

    def read_into(self, target: np.ndarray) -> None:
        target[...] = self.array


def _is_tensor(value: Any) -> bool:
    """Told without importing torch, which commands that train nothing need not wait for."""
    return hasattr(value, "detach")


def snapshot(value: Any) -> Any:
    """A tree of plain data and arrays. The arrays are the live ones, so write them out before training on."""
    match value:
        case Stateful():
            return value.get_state()
        case _ if _is_tensor(value):
            return value.numpy(force=True)
        case np.random.Generator():
            return value.bit_generator.state
        case list():
            return [snapshot(item) for item in value]
        case dict():
            return {key: snapshot(item) for key, item in value.items()}
    return value


def restore(value: Any, stored: Any) -> Any:
    """Give `value` the stored state, in place where it can be, since others hold views of its arrays.

    The arrays in `stored` are still on disk, and offer `read()` and `read_into(array)`.
    """
    match value, stored:
        case _, Deferred():
            return restore(value, stored.given(value))
        case Stateful(), _:
            value.set_state(stored)
        case np.random.Generator(), _:
            value.bit_generator.state = stored
        case np.ndarray(), _:
            stored.read_into(value)
        case _ if _is_tensor(value):
            value.detach().copy_(value.new_tensor(stored.read(), device="cpu"))
        case _, list():
            places = value if value and len(value) == len(stored) else [None] * len(stored)
            return [restore(place, item) for place, item in zip(places, stored, strict=True)]
        case _, dict():
            return {key: restore((value or {}).get(key), item) for key, item in stored.items()}
        case _:
            is_plain = isinstance(stored, int | float | str | None)
            return stored if is_plain else stored.read()
    return value
