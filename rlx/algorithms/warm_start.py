"""Once an algorithm's policies hold another run's weights, the rest of its state is brought in line with them."""

from collections.abc import Iterator
from typing import Any

from rlx.algorithms.base import Algorithm
from rlx.backend import Backend
from rlx.core.state import Stateful


def follow_policies(algorithm: Algorithm, steps: int) -> None:
    """The weights were trained for `steps`, so their statistics count for as many samples."""
    for part in _parts_of(algorithm):
        part.follow_loaded_weights(steps)
        if isinstance(part, Backend):
            _copy_networks(part, algorithm)


def _copy_networks(backend: Backend, algorithm: Algorithm) -> None:
    """A policy may be the moving average of the network that learns."""
    sources = backend.sources()
    for name, stack in algorithm.policy_networks().items():
        if name in sources and stack not in sources.values():
            sources[name].copy_from(stack)
    for name in backend.stacks:
        if name not in sources:
            backend.sync(name)


def _parts_of(part: Stateful) -> Iterator[Stateful]:
    yield part
    for value in _leaves([getattr(part, name, None) for name in part.saved_names()]):
        if isinstance(value, Stateful):
            yield from _parts_of(value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
