"""Runs a torch function of one seed on NumPy inputs for all seeds, traced where that is safe."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlx.backend.runtime import Runtime
from rlx.backend.stacking import stacked_zeros
from rlx.backend.tape import map_tensors, tensors_in
from rlx.backend.trace import Trace, Untraceable

_MOST_TRACES = 32
_CONSTANTS = (bool, str, np.bool)
_SEQUENCES = (tuple, list)


class TracedFunction:
    """`function` takes a seed's index and that seed's inputs, and returns tensors.

    An input is an array with a leading axis of seeds; a number, which arrives as a tensor; None, a bool or a string;
    or a tuple or dict of those. The results are new arrays with a leading axis of seeds or, with `on_device`, tensors.
    `roots` lead to the Python state that the function can read, and `name` is what a message calls it.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        runtime: Runtime,
        name: str,
        roots: Sequence[object],
        *,
        trains: bool = True,
        on_device: bool = False,
    ) -> None:
        self._function, self._runtime, self._name, self._roots = function, runtime, name, roots
        self._trains = trains
        self._on_device = on_device and runtime.device.type != "cpu"
        self._is_eager = False
        self.traces: dict[tuple[Any, ...], Trace] = {}
        if trains:
            runtime.functions.append(self)

    def __call__(self, *inputs: Any) -> Any:
        runtime = self._runtime
        arrays: list[Any] = []
        key: list[Any] = []
        runtime.follow_schedules()
        _flatten(inputs, arrays, key)
        trace = self.traces.get(signature := tuple(key))
        if trace and trace.guards and not trace.guards.hold():
            self._on_change(trace)
            trace = self.traces.get(signature)
        if runtime.is_eager or self._is_eager:
            return self._eagerly(inputs, arrays, {})
        try:
            trace = trace or self._new_trace(signature, inputs, arrays)
            return trace(arrays)
        except Untraceable as error:
            # Evaluation falls back alone, so that watching a run never changes it.
            self._is_eager = True
            if self._trains:
                runtime.give_up(f"{self._name} cannot be traced: {error.obstacle}")
            done = error.results
        return self._eagerly(inputs, arrays, done)

    def stale(self) -> str | None:
        """What has changed since it was traced."""
        return next(filter(None, (trace.guards.changed() for trace in self.traces.values() if trace.guards)), None)

    def forget(self) -> None:
        self.traces = {}

    def _on_change(self, trace: Trace) -> None:
        for seed_index in range(len(self._runtime.seeds)):
            self._runtime.settle(seed_index)
        if self._trains:
            self._runtime.retrace_if_stale()
        elif self.stale():
            self.forget()

    def _new_trace(self, signature: tuple[Any, ...], inputs: Any, arrays: list[Any]) -> Trace:
        if len(self.traces) >= _MOST_TRACES:
            raise Untraceable("its inputs keep changing shape")
        device, seeds = self._runtime.device, len(self._runtime.seeds)
        tensors = [_as_tensor(array, seeds, device) for array in arrays]
        places = [stacked_zeros(seeds, tensor.shape[1:], tensor.dtype, device) for tensor in tensors]
        skeleton = _rebuild(inputs, iter(places))

        def run(seed_index: int) -> Any:
            return self._run(seed_index, map_tensors(lambda place: place[seed_index], skeleton))

        trace = self.traces[signature] = Trace(run, places, self._runtime, self._roots, self._trains, self._on_device)
        return trace

    def _run(self, seed_index: int, inputs: Any) -> Any:
        with torch.no_grad():
            result = map_tensors(Tensor.detach, self._function(seed_index, *inputs))
            if self._runtime.is_users:
                result = map_tensors(Tensor.clone, result)  # It may be a view of what settling overwrites.
                self._runtime.settle(seed_index)
        return result

    def _eagerly(self, inputs: Any, arrays: list[Any], results: dict[int, Any]) -> Any:
        """`results` has those of the seeds that have had their call already."""
        runtime = self._runtime
        tensors = [_as_tensor(array, len(runtime.seeds), runtime.device) for array in arrays]
        for seed_index in range(len(runtime.seeds)):
            if seed_index not in results:
                # As in a trace, each is an aligned copy. Images are large, and rlx's own code only reads them.
                own = (x[seed_index].clone() if runtime.is_users or x.itemsize > 1 else x[seed_index] for x in tensors)
                with runtime.turn(seed_index, trains=self._trains):
                    results[seed_index] = self._run(seed_index, _rebuild(inputs, own))
        columns = zip(*(tensors_in([results[index]]) for index in sorted(results)), strict=True)
        stacked = map_tensors(lambda _: torch.stack(next(columns)), results[0])
        return stacked if self._on_device else map_tensors(lambda x: x.numpy(force=True), stacked)


def _flatten(inputs: Iterable[Any], arrays: list[Any], key: list[Any]) -> None:
    """It runs on every call, so the common cases come first."""
    for value in inputs:
        kind = type(value)
        if kind is np.ndarray:
            arrays.append(value)
            key.append(value.shape)
            key.append(value.dtype)
        elif value is None or kind in _CONSTANTS:
            key.append(value)
        elif isinstance(value, _SEQUENCES):
            key += kind, len(value)
            _flatten(value, arrays, key)
        elif isinstance(value, dict):
            key += kind, tuple(value)
            _flatten(value.values(), arrays, key)
        elif isinstance(value, Tensor):
            arrays.append(value)
            key += value.shape, value.dtype
        elif isinstance(value, int | float | np.number):
            _flatten([np.asarray(value)], arrays, key)
        else:
            raise TypeError(f"An input must be an array, a number, None, or a tuple or dict of those, not {value!r}.")


def _rebuild(value: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(value, dict):
        return {name: _rebuild(item, tensors) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([_rebuild(item, tensors) for item in value])
    return value if value is None or type(value) in _CONSTANTS else next(tensors)


def _as_tensor(array: Any, seeds: int, device: torch.device) -> Tensor:
    if isinstance(array, np.ndarray) and (not array.flags.writeable or min(array.strides, default=0) < 0):
        array = array.copy()
    is_double = array.dtype in (np.float64, torch.float64)
    tensor = torch.as_tensor(array, dtype=torch.float32 if is_double else None, device=device)
    if tensor.ndim and len(tensor) != seeds:
        raise ValueError(f"An input needs a leading axis of {seeds} seed(s), but has shape {tuple(tensor.shape)}.")
    return tensor if tensor.ndim else tensor.expand(seeds)
