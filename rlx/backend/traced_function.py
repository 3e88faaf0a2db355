"""The one door between host arrays and a device's tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rlx.backend.graph import Graphed, can_capture
from rlx.backend.stacked_module import StackedModule
from rlx.backend.tape import Taped
from rlx.core.types import Array


class TracedFunction[Result]:
    """Calls a function of tensors with arrays, on the stack's device. None passes through.

    Where the network allows, the function is recorded for each shape of input, and replayed after that: from a
    tape on the CPU, or from a graph on CUDA. The result is then the same tensors each time, so read them before
    the next call.
    """

    def __init__(self, function: Callable[..., Result], stack: StackedModule) -> None:
        self._function, self._device, self._compiles = function, stack.weights.device, stack.compiles
        self._records = stack.recordable and self._device.type == "cpu"
        self._captures = stack.compiles and self._device.type == "cuda" and can_capture(stack)
        self._recordings: dict[Any, Callable[[Sequence[Any]], Result]] = {}

    def __call__(self, *inputs: Any) -> Result:
        if not (self._records or self._captures):
            return self._function(*(x if x is None else torch.as_tensor(x, device=self._device) for x in inputs))
        if (shape := inputs[0].shape) not in self._recordings:
            places = [x if x is None else _own_copy(x, self._device) for x in inputs]
            self._recordings[shape] = (
                Taped(self._function, places, self._compiles) if self._records else Graphed(self._function, places)
            )
        return self._recordings[shape](inputs)


def _own_copy(values: Array | Tensor, device: torch.device) -> Tensor:
    return torch.as_tensor(values, device=device).clone(memory_format=torch.contiguous_format)
