"""What a worker process holds, and what it needs from the parent to play as the parent would."""

import ctypes
import dataclasses
import os
import pickle
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rlx.core.shared_arrays import Region
from rlx.core.types import Array
from rlx.envs.infos import Numbers
from rlx.envs.task import Outcome, Simulator, Task
from rlx.envs.trial import run_trial

_FENV_BYTES = 256  # More than C's fenv_t takes anywhere.


def float_mode() -> bytes:
    """Training flushes denormal numbers to zero, so the workers must too."""
    mode = ctypes.create_string_buffer(_FENV_BYTES)
    ctypes.CDLL(None).fegetenv(mode)
    return mode.raw


def _set_float_mode(mode: bytes) -> None:
    ctypes.CDLL(None).fesetenv(mode)


def packed_for_workers(task: Task, make: Callable[[Any, int], Simulator]) -> tuple[list[bytes], bytes]:
    """Gymnasium's registry, and the task. What a script or a notebook defines travels as its code."""
    specs = []
    for spec in gymnasium.registry.values():
        with suppress(Exception):  # Most likely it is not needed, and the worker will say if it is.
            specs.append(cloudpickle.dumps(_portable(spec)))
    return specs, cloudpickle.dumps((task, make))


def _portable(spec: EnvSpec) -> EnvSpec:
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


class Host:
    """One worker's share of each open simulator, by its handle."""

    def __init__(self, shared_file: int) -> None:
        self._shared_file = shared_file
        self._shares: dict[int, tuple[Simulator, slice, dict[str, Array]]] = {}  # With its rows of the shared arrays.
        os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"

    def load(self, package: tuple[list[bytes], bytes], mode: bytes, plays_trial: bool) -> bytes | None:
        """Returns the trial's digest."""
        specs, task = package
        with warnings.catch_warnings(action="ignore"):  # The parent has shown those that matter.
            self._task, self._make = pickle.loads(task)
            for pickled in specs:
                with suppress(Exception):
                    spec = pickle.loads(pickled)
                    gymnasium.registry[spec.id] = spec
            _set_float_mode(mode)
            with closing(self._make(self._task, 1)) as simulator:
                return run_trial(self._task, simulator).digest if plays_trial else None

    def open(self, handle: int, region: Region, rows: slice, mode: bytes) -> None:
        _set_float_mode(mode)
        arrays = {name: array[rows] for name, array in region.arrays(self._shared_file).items()}
        self._shares[handle] = (simulator := self._make(self._task, len(arrays["active"]))), rows, arrays
        _show(simulator, arrays)

    def reset(self, handle: int, seeds: dict[int, int | None]) -> None:
        simulator, _, arrays = self._shares[handle]
        simulator.reset(seeds)
        _show(simulator, arrays)

    def step(self, handle: int, actions: bytes, dtype: str, shape: tuple[int, ...]) -> None:
        """Pickling the actions as an array would cost more than the rest of the call."""
        simulator, rows, arrays = self._shares[handle]
        outcome = simulator.step(np.ndarray(shape, dtype, actions)[rows].copy(), arrays["active"])
        _show(simulator, arrays)
        for name, values in zip(Outcome._fields, outcome, strict=True):
            arrays[name][:] = values

    def infos(self, handle: int, copies: Sequence[int]) -> dict[int, Numbers]:
        return self._shares[handle][0].infos(copies)

    def release(self, handle: int) -> None:
        self._shares.pop(handle)[0].close()

    def close(self) -> None:
        for handle in list(self._shares):
            self.release(handle)


def _show(simulator: Simulator, arrays: dict[str, Array]) -> None:
    arrays["observation"][:] = simulator.observation
    if simulator.action_mask is not None:
        arrays["action_mask"][:] = simulator.action_mask
