"""Runs a function from a CUDA graph, which launches all its kernels at once."""

import gc
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from rlx.backend.attributes import users_place
from rlx.backend.tape import Tape, tensors_in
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
        with ExitStack() as exits:
            if gc.isenabled():  # To free an old graph in the midst of it would spoil the capture.
                gc.disable()
                exits.callback(gc.enable)
            with torch.cuda.device(self._device), torch.cuda.graph(graph, stream=self._stream):
                self._function()
        self._graph = graph


@contextmanager
def noting_host_work(tape: Tape) -> Iterator[None]:
    """Leaves an obstacle on the tape where the CPU takes part, since a graph holds only what the GPU does."""

    def note_wait(message: Warning | str, *details: Any, **options: Any) -> None:
        if "called a synchronizing CUDA operation" not in str(message):
            show(message, *details, **options)
        elif not tape.obstacle:
            tape.obstacle = "it waits for the GPU, as a copy from the CPU does" + users_place()

    with warnings.catch_warnings(), ExitStack() as exits:
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        warnings.filterwarnings("always", "called a synchronizing")
        show, warnings.showwarning = warnings.showwarning, note_wait
        exits.callback(torch.cuda.set_sync_debug_mode, torch.cuda.get_sync_debug_mode())
        torch.cuda.set_sync_debug_mode("warn")
        yield
    tape.obstacle = tape.obstacle or _changing_on_cpu(tape)


def _changing_on_cpu(tape: Tape) -> str | None:
    """A kernel takes a lone number from the CPU with no wait, and a graph then holds it as a constant."""
    made: set[torch.UntypedStorage] = set()
    for op, args, kwargs, outputs, _ in tape.operations:
        results = list(tensors_in(outputs))
        if torch.Tag.nondeterministic_seeded in op.tags and results[0].is_cpu:
            return "it draws random numbers on the CPU; give the draw a device=…"
        is_literal = op is torch.ops.aten.clone.default
        if not is_literal and any(x.is_cpu and x.untyped_storage() not in made for x in tensors_in((args, kwargs))):
            return "it reads a tensor that is kept on the CPU; make that with device=setup.device"
        made |= {result.untyped_storage() for result in results}
    return None
