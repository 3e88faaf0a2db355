"""Gives a user's code, while it runs for one seed, that seed's own random states and Python attributes."""

import copy
import math
import random
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from rlx.backend.attributes import decode, encode, is_users, own_attributes, same
from rlx.core.errors import UsageError
from rlx.core.global_random import GENERATORS
from rlx.core.state import Stateful
from rlx.core.streams import SEED_LIMIT, stream

_MOST_NUMBERS = 100_000  # In an attribute that is copied before each call, in case the call changes it.
_NUMBERS_PER_ITEM = 25  # Of a container, which is so much slower to copy.
_SIMPLE = (type(None), int, float, str, np.generic, np.random.Generator, np.random.RandomState, random.Random)


class SeedRandomness(Stateful):
    """One seed's states of the global generators, which dropout and `torch.randn_like` draw from."""

    def __init__(self, seed: int, device: torch.device) -> None:
        start, self._device = int(stream(seed, "global").integers(SEED_LIMIT)), device
        self._states: dict[str, Any] = {
            "numpy": np.random.MT19937(start),
            "python": random.Random(start).getstate(),
            "torch": torch.Generator().manual_seed(start).get_state(),
        }
        if device.type in ("cuda", "mps"):
            self._states[device.type] = torch.Generator(device).manual_seed(start).get_state()

    @contextmanager
    def drawn_from(self, *, only_torch: bool = False) -> Iterator[None]:
        names = [name for name in self._states if not (only_torch and name in ("numpy", "python"))]
        self._swap(names)
        try:
            yield
        finally:
            self._swap(names)

    def _swap(self, names: Sequence[str]) -> None:
        for name in names:
            if name in GENERATORS:
                self._states[name] = GENERATORS[name].swap(self._states[name])
            else:
                module = torch.get_device_module(self._device)
                previous = module.get_rng_state(self._device)
                module.set_rng_state(self._states[name], self._device)
                self._states[name] = previous

    def get_state(self) -> Any:
        return {name: encode(state) for name, state in self._states.items()}

    def set_state(self, stored: Any) -> None:
        self._states |= {name: decode(state, stored[name]) for name, state in self._states.items() if name in stored}


class SeedAttributes(Stateful):
    """An attribute of the algorithm that a loss changes, such as a counter, becomes one for each seed.

    Other code sees the first seed's, and what it assigns goes to all.
    """

    def __init__(self, owner: object, seeds: int) -> None:
        self._owner, self._seeds = owner, seeds
        self._others: dict[str, list[Any]] = {}  # The values of the second seed and on.
        self._firsts: dict[str, Any] = {}  # As the last turn left them.

    @contextmanager
    def of_seed(self, seed_index: int) -> Iterator[None]:
        if self._seeds == 1 or not is_users(type(self._owner).__module__):
            yield
            return
        self._forget_assigned()
        attributes = own_attributes(self._owner)
        self._firsts = {name: attributes.get(name) for name in self._others}
        parts = {name: list(_parts(x, {id(self._owner)})) for name, x in attributes.items() if name not in self._others}
        large = {name: own for name, own in parts.items() if sum(map(_size, own)) > _MOST_NUMBERS}
        before = {name: _copy(attributes[name]) for name in parts.keys() - large if all(map(_is_data, parts[name]))}
        if seed_index:
            vars(self._owner).update({name: values[seed_index - 1] for name, values in self._others.items()})
        with _refusing_writes(type(self._owner).__name__, large):
            yield
        after = own_attributes(self._owner)
        for name, old in sorted(before.items()):
            if not same(old, after.get(name)):
                self._firsts[name], self._others[name] = old, [_copy(old) for _ in range(1, self._seeds)]
        for name, values in self._others.items():
            if seed_index:
                values[seed_index - 1] = after.get(name)
                setattr(self._owner, name, self._firsts[name])
            else:
                self._firsts[name] = after.get(name)

    def values_of(self, seed_index: int) -> dict[str, Any]:
        self._forget_assigned()
        others = {name: values[seed_index - 1] for name, values in self._others.items() if seed_index}
        return own_attributes(self._owner) | others

    def _forget_assigned(self) -> None:
        for name, first in self._firsts.items():
            if getattr(self._owner, name, None) is not first:
                self._others.pop(name, None)

    def get_state(self) -> Any:
        self._forget_assigned()
        return {name: list(map(encode, values)) for name, values in self._others.items()}

    def set_state(self, stored: Any) -> None:
        self._firsts = {}
        self._others = {
            name: [decode(_copy(getattr(self._owner, name, None)), tree) for tree in trees]
            for name, trees in stored.items()
        }


def _copy(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, Tensor) else copy.deepcopy(value)


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """The value and what is in it, down to the containers that are too long to go through."""
    yield value
    if id(value) not in seen and (items := _items(value)) and _size(value) <= _MOST_NUMBERS:
        seen.add(id(value))
        for item in items:
            yield from _parts(item, seen)


def _items(value: Any) -> Collection[Any] | None:
    if isinstance(value, list | tuple | deque | set | dict):
        return value.values() if isinstance(value, dict) else value
    is_record = is_users(type(value).__module__) and not isinstance(value, Stateful | nn.Module | type)
    return vars(value).values() if is_record and hasattr(value, "__dict__") else None


def _size(part: Any) -> int:
    return (
        math.prod(part.shape) if isinstance(part, Tensor | np.ndarray) else _NUMBERS_PER_ITEM * len(_items(part) or ())
    )


def _is_data(part: Any) -> bool:
    if isinstance(part, Tensor):
        return not part.requires_grad
    return isinstance(part, (*_SIMPLE, np.ndarray, torch.Generator, FunctionType, type)) or _items(part) is not None


@contextmanager
def _refusing_writes(owner: str, attributes: dict[str, list[Any]]) -> Iterator[None]:
    """`attributes` has the parts of each one that the seeds share."""

    def marks() -> dict[str, list[int]]:
        return {name: [getattr(x, "_version", 0) + _size(x) for x in parts] for name, parts in attributes.items()}

    arrays = [x for parts in attributes.values() for x in parts if isinstance(x, np.ndarray) and x.flags.writeable]
    before, changed = marks(), []
    for array in arrays:
        array.flags.writeable = False
    try:
        yield
    except ValueError as error:
        if not (arrays and "read-only" in str(error)):
            raise
        changed = [name for name, parts in attributes.items() if any(isinstance(x, np.ndarray) for x in parts)]
    finally:
        for array in sorted(arrays, key=lambda array: array.base is not None):
            array.flags.writeable = True
    if changed := changed or [name for name, now in marks().items() if now != before[name]]:
        raise UsageError(
            f"All seeds would write to one {owner}.{' or '.join(changed)}, which is too large to copy for each. "
            "Keep it as a buffer of a module from self.backend.add_network, or set seeds=1."
        )


@contextmanager
def unchecked_distributions() -> Iterator[None]:
    """Their checks read values. A seed whose numbers are not finite is found by its loss, and fails alone."""
    previous = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(previous)
