"""The one door between host arrays and a device's tensors."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from rlx.core.types import Array
from rlx.learning.stack import Stack
from rlx.learning.tape import Tape

Input = Array | Tensor | None
Result = TypeVar("Result")


class Program(Generic[Result]):
    """Calls a function of tensors with arrays, on the stack's device. None passes through.

    On the CPU, a recordable network's function runs once for each shape of input, and from a tape after
    that. The result is then the same tensors each time, so read them before the next call.
    """

    def __init__(self, function: Callable[..., Result], stack: Stack) -> None:
        self._function = function
        self._device = stack.weights.device
        self._records = stack.recordable and self._device.type == "cpu"
        self._recordings: dict[tuple[int, ...], tuple[list[Any], Tape, Result]] = {}

    def __call__(self, *inputs: Input) -> Result:
        if not self._records:
            return self._function(*(x if x is None else torch.as_tensor(x, device=self._device) for x in inputs))
        shape = np.shape(inputs[0])  # type: ignore[arg-type]
        if shape not in self._recordings:
            self._recordings[shape] = self._record(inputs)
            return self._recordings[shape][-1]
        places, tape, result = self._recordings[shape]
        for place, values in zip(places, inputs, strict=True):
            if values is not None:
                place[...] = values.numpy() if isinstance(values, Tensor) else values
        tape.replay()
        return result

    def _record(self, inputs: tuple[Input, ...]) -> tuple[list[Any], Tape, Result]:
        tensors = [x if x is None else torch.as_tensor(x).clone(memory_format=torch.contiguous_format) for x in inputs]
        with Tape() as tape:
            result = self._function(*tensors)
        return [x if x is None else x.numpy() for x in tensors], tape, result
