"""The process-wide random generators, which users' code draws from without naming a generator."""

import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np


class GlobalGenerator(NamedTuple):
    pattern: str  # What a draw from it looks like in source code.
    new_state: Callable[[], Any]
    swap: Callable[[Any], Any]  # Puts a state in place, and returns the one that was there.
    seed: Callable[[int], Any]
    position: Callable[[], Any]  # It changes with every draw.


def _swap_numpy(state: Any) -> Any:
    previous = np.random.get_bit_generator()
    np.random.set_bit_generator(state)
    return previous


def _swap_python(state: Any) -> Any:
    previous = random.getstate()
    random.setstate(state)
    return previous


def _torch() -> Any:
    import torch  # Most processes that only step environments never need it.

    return torch.default_generator


def _swap_torch(state: Any) -> Any:
    previous = _torch().get_state()
    _torch().set_state(state)
    return previous


GENERATORS = {
    "numpy": GlobalGenerator(
        r"\b(np|numpy)\.random\.(?!default_rng)[a-z]|\.rvs\(",
        lambda: np.random.MT19937(0),
        _swap_numpy,
        lambda seed: np.random.seed(seed % 2**32),
        lambda: pickle.dumps(np.random.get_state(legacy=False)),
    ),
    "python": GlobalGenerator(r"(?<![\w.])random\.[a-z]", random.getstate, _swap_python, random.seed, random.getstate),
    "torch": GlobalGenerator(
        r"\btorch\.(rand|normal|bernoulli|multinomial)",
        lambda: _torch().get_state(),
        _swap_torch,
        lambda seed: _torch().manual_seed(seed),
        lambda: _torch().get_state().numpy().tobytes(),
    ),
}


class RandomState:
    """A state of its own for each generator named. Inside `with state:` they draw from it."""

    def __init__(self, names: Sequence[str], seed: int) -> None:
        self._states = {name: GENERATORS[name].new_state() for name in names}
        with self:
            self.seed(seed)

    def seed(self, seed: int) -> None:
        """Call it inside `with state:`."""
        for name in self._states:
            GENERATORS[name].seed(seed)

    def __enter__(self) -> None:
        for name, state in self._states.items():
            self._states[name] = GENERATORS[name].swap(state)

    def __exit__(self, *exception: object) -> None:
        self.__enter__()


@contextmanager
def noting_draws() -> Iterator[list[str]]:
    """Afterwards, the list has the names of the generators that were drawn from, or seeded."""
    drawn: list[str] = []
    before = {name: generator.position() for name, generator in GENERATORS.items()}
    yield drawn
    drawn += [name for name, generator in GENERATORS.items() if generator.position() != before[name]]
