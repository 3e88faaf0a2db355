"""Gives a user's code, while it runs for one seed, that seed's own random states and Python attributes."""

import copy
import math
import random
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from rlx.backend.attributes import decode, encode, is_users, own_attributes, same
from rlx.core.global_random import GENERATORS
from rlx.core.state import Stateful
from rlx.core.streams import SEED_LIMIT, stream

_MOST_ITEMS = 4_096  # A larger attribute is taken for a store that the seeds share, and is not copied on each call.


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
        before = {name: _copy(x) for name, x in attributes.items() if name not in self._others and _is_small(x)}
        if seed_index:
            vars(self._owner).update({name: values[seed_index - 1] for name, values in self._others.items()})
        yield
        after = own_attributes(self._owner)
        for name, old in before.items():
            if not same(old, after.get(name)):
                self._firsts[name], self._others[name] = old, [_copy(old) for _ in range(1, self._seeds)]
        for name, values in self._others.items():
            if seed_index:
                values[seed_index - 1] = after.get(name)
                setattr(self._owner, name, self._firsts[name])
            else:
                self._firsts[name] = after.get(name)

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


def _is_small(value: Any, depth: int = 2) -> bool:
    if isinstance(value, Tensor | np.ndarray):
        return math.prod(value.shape) <= _MOST_ITEMS and not getattr(value, "requires_grad", False)
    if value is None or isinstance(value, int | float | str | np.generic):
        return True
    if is_users(type(value).__module__) and hasattr(value, "__dict__") and not isinstance(value, Stateful):
        value = vars(value)
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple | deque) else None
    return items is not None and depth > 0 and len(items) <= 64 and all(_is_small(item, depth - 1) for item in items)


@contextmanager
def unchecked_distributions() -> Iterator[None]:
    """Their checks read values. A seed whose numbers are not finite is found by its loss, and fails alone."""
    previous = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(previous)
