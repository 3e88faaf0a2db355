"""Runs a function from a CUDA graph, which launches all its kernels at once."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rlx.backend.stacked_module import StackedModule
from rlx.core.worker import WORKERS_PAUSED, is_worker_thread

_PLAIN_CALLS = 3  # In these, cuDNN and cuBLAS choose kernels and take workspace, which a capture forbids.
_AWAITING_CAPTURE: weakref.WeakSet[Graphed[Any]] = weakref.WeakSet()


def can_capture(stack: StackedModule) -> bool:
    """A user's module may keep state in Python, which a graph would leave out, unless it says otherwise."""
    homes = (type(module).__module__ for module in stack.modules[0].modules())
    return stack.recordable or all(home.startswith(("rlx.", "torch.nn.")) for home in homes)


class Graphed[Result]:
    """A function of the tensors in `places`. A call fills those with its inputs, and does the work just once."""

    def __init__(self, function: Callable[..., Result], places: Sequence[Tensor | None]) -> None:
        self._function, self._places = function, places
        self._device = next(place.device for place in places if place is not None)
        self._stream = torch.cuda.Stream(self._device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0

    def __call__(self, inputs: Sequence[Any]) -> Result:
        for place, values in zip(self._places, inputs, strict=True):
            if place is not None:
                # CUDA has taken its copy of unpinned memory by the time this returns.
                place.copy_(torch.as_tensor(values), non_blocking=True)
        self._calls += 1
        if self._calls > _PLAIN_CALLS and not self._graph:
            _AWAITING_CAPTURE.add(self)
        # Torch forbids any other use of the GPU during a capture, so the main thread does all, while helpers wait.
        if _AWAITING_CAPTURE and not is_worker_thread():
            with WORKERS_PAUSED:
                while _AWAITING_CAPTURE:
                    _AWAITING_CAPTURE.pop()._capture()
        with torch.cuda.device(self._device):
            if not self._graph:
                return self._run_plainly()
            self._graph.replay()
        return self._result

    def _run_plainly(self) -> Result:
        """On the stream that will capture, so that autograd and the workspaces belong to it."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._function(*self._places)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result

    def _capture(self) -> None:
        """This runs nothing."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self._device), torch.cuda.graph(graph, stream=self._stream):
            self._result = self._function(*self._places)
        self._graph = graph
