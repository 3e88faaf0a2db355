"""Once an algorithm's policies hold another run's weights, the rest of its state is brought in line with them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlx.algorithms.base import Algorithm
from rlx.algorithms.dqn.support import Support
from rlx.backend import Backend
from rlx.backend.stacked_module import StackedModule
from rlx.core.moments import Moments
from rlx.core.state import Stateful


def follow_policies(algorithm: Algorithm, steps: int) -> None:
    """The weights were trained for `steps`, so their statistics count for as many samples."""
    from rlx.algorithms.tabular.store import Store  # It needs Numba, which is slow to import.

    parts = list(_parts_of(algorithm))
    stacks = [stack for part in parts if isinstance(part, Backend) for stack in part.stacks.values()]
    for part in parts:
        _keep_statistics(part, stacks, steps)
        match part:
            case Backend():
                _copy_networks(part, algorithm)
            case Support():
                part._ends[:, part._is_open] = part._supports[0].numpy(force=True)[:, [0, -1]][:, part._is_open]
            case Store():
                q = part.agent.q
                q[:, 1:] = q[:, :1]
                # A step size of 1/n would otherwise forget each value at its first visit.
                part.agent.visits[:] = -(-steps // np.prod(q.shape[2:]))


def _keep_statistics(part: Stateful, stacks: list[StackedModule], steps: int) -> None:
    """For a part that writes its `Moments` into a network's buffers: they are read back from those."""
    held = list(_leaves(list(vars(part).values())))
    if not (moments := next((value for value in held if isinstance(value, Moments)), None)):
        return
    for stack in stacks:
        own = {name: buffer for name, buffer in stack.buffers.items() if any(buffer is value for value in held)}
        match {name: buffer.numpy(force=True).astype(float) for name, buffer in own.items()}:
            case {"normaliser.scale": scale, "normaliser.shift": shift} if (scale != 1).any() or shift.any():
                mean, variance = -shift / scale, scale**-2
            case {"scale": scale} if (scale != 1).any():  # The returns' root mean square.
                mean, variance = 0, scale**2
            case _:  # They are as they were made, so they were not loaded.
                continue
        moments.count, moments.mean[:], moments.variance[:] = steps, mean, variance
        return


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
