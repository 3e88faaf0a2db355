"""Once an algorithm's policies hold another run's weights, the rest of its state is brought in line with them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlx.algorithms.base import Algorithm
from rlx.algorithms.dqn.support import Support
from rlx.algorithms.policy_gradient.scaling import ObservationScaling, ReturnScaling
from rlx.backend import Backend
from rlx.core.state import Stateful


def follow_policies(algorithm: Algorithm, steps: int) -> None:
    """The weights were trained for `steps`, so their statistics count for as many samples."""
    from rlx.algorithms.tabular.store import Store  # It needs Numba, which is slow to import.

    for part in _parts_of(algorithm):
        match part:
            case Backend():
                _copy_networks(part, algorithm)
            case ObservationScaling() if (part._scale != 1).any() or part._shift.any():
                scale, shift = (buffer.numpy(force=True).astype(float) for buffer in (part._scale, part._shift))
                moments = part._moments
                moments.count, moments.mean[:], moments.variance[:] = steps, -shift / scale, scale**-2
            case ReturnScaling() if (part._scale != 1).any():
                part._moments.count, part._moments.variance[:] = steps, part._scale.numpy(force=True) ** 2
            case Support():
                part._ends[:, part._is_open] = part._supports[0].numpy(force=True)[:, [0, -1]][:, part._is_open]
            case Store():
                q = part.agent.q
                q[:, 1:] = q[:, :1]
                # A step size of 1/n would otherwise forget each value at its first visit.
                part.agent.visits[:] = -(-steps // np.prod(q.shape[2:]))


def _copy_networks(backend: Backend, algorithm: Algorithm) -> None:
    """A policy may be the moving average of the network that learns."""
    sources = backend.sources()
    for name, stack in algorithm.policy_networks().items():
        if name in sources and stack not in sources.values():
            sources[name].copy_from(stack)
    for name in backend.stacks:
        if name not in sources:
            backend.sync(name)


def _parts_of(value: Any) -> Iterator[Stateful]:
    if isinstance(value, Stateful):
        yield value
        value = [getattr(value, name, None) for name in value.saved_names()]
    for item in value if isinstance(value, list) else ():
        yield from _parts_of(item)
