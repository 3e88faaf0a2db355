"""Runs a function from a CUDA graph, which launches all its kernels at once."""

import weakref
from collections.abc import Callable

import torch

from rlx.backend.turns import unchecked_distributions
from rlx.core.worker import WORKERS_PAUSED, is_worker_thread

_PLAIN_CALLS = 3  # In these, cuDNN and cuBLAS choose kernels and take workspace, which a capture forbids.
_AWAITING_CAPTURE: weakref.WeakSet[Graphed] = weakref.WeakSet()


class Graphed:
    """A function that reads and writes the same tensors each time. A call does its work just once."""

    def __init__(self, function: Callable[[], object], device: torch.device) -> None:
        self._function, self._device = unchecked_distributions()(function), device
        self._stream = torch.cuda.Stream(device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0

    def __call__(self) -> None:
        self._calls += 1
        if self._calls > _PLAIN_CALLS and not self._graph:
            _AWAITING_CAPTURE.add(self)
        # Torch forbids any other use of the GPU during a capture, so the main thread does all, while workers wait.
        if _AWAITING_CAPTURE and not is_worker_thread():
            with WORKERS_PAUSED:
                while _AWAITING_CAPTURE:
                    _AWAITING_CAPTURE.pop()._capture()
        with torch.cuda.device(self._device):
            if self._graph:
                self._graph.replay()
            else:
                self._run_plainly()

    def _run_plainly(self) -> None:
        """On the stream that will capture, so that autograd and the workspaces belong to it."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._function()
        torch.cuda.current_stream().wait_stream(self._stream)

    def _capture(self) -> None:
        """This runs nothing."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self._device), torch.cuda.graph(graph, stream=self._stream):
            self._function()
        self._graph = graph
