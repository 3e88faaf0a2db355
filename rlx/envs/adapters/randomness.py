"""For environments whose randomness does not all come from the seed that `reset` is given."""

import inspect
import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.global_random import GENERATORS, RandomState

_LIBRARIES = ("builtins", "typing", "abc", "gymnasium", "pettingzoo", "rlx")
_COMPARED_COPIES = 4


class WithOwnRandomState:
    """An environment that draws from global generators. Each episode's seed gives it a state of its own for them."""

    def __init__(self, env: Any, generators: Sequence[str]) -> None:
        self._env, self._state = env, RandomState(generators, 0)

    def reset(self, *, seed: int | None) -> Any:
        with self._state:
            if seed is not None:
                self._state.seed(seed)
            return self._env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        with self._state:
            return self._env.step(action)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)


def generators_in_source(env: Any) -> set[str]:
    """A short trial misses a draw that is rare, so the code of the environment and of its wrappers is read too."""
    source = ""
    while env is not None:
        for kind in type(env).__mro__:
            if kind.__module__.partition(".")[0] not in _LIBRARIES:
                with suppress(OSError, TypeError):
                    source += inspect.getsource(kind)
        env = vars(env).get("env")
    return {name for name, generator in GENERATORS.items() if re.search(generator.pattern, source)}


@contextmanager
def noting_entropy() -> Iterator[list[int]]:
    """The list grows whenever NumPy seeds a generator from the operating system."""
    module: Any = np.random.bit_generator
    original, requests = module.randbits, []

    def noted(bits: int) -> int:
        requests.append(bits)
        return original(bits)

    module.randbits = noted
    try:
        yield requests
    finally:
        module.randbits = original


def refuse_random_layout(name: str, make: Callable[[], Any]) -> None:
    """What a constructor draws, and `reset` leaves alone, would make each copy another task."""
    layouts = []
    for _ in range(_COMPARED_COPIES):
        with closing(make()) as env:
            before = _data_of(env)
            env.reset(seed=0)
            layouts.append(dict(item for item in _data_of(env).items() if item in before.items()))
    for key in layouts[0]:
        if all(key in layout for layout in layouts) and len({layout[key] for layout in layouts}) > 1:
            raise UsageError(
                f"{name} draws its `{key}` at random when it is made, so each copy, and evaluation, would have "
                "another. Fix it or its seed through env.kwargs, or draw it in reset."
            )


def _data_of(env: Any) -> dict[str, bytes]:
    data = {}
    for key, value in vars(getattr(env, "unwrapped", env)).items():
        if isinstance(value, np.ndarray | np.integer | int | list | tuple | set | dict):
            with suppress(pickle.PicklingError, TypeError, AttributeError):
                data[key] = pickle.dumps(value)
    return data
