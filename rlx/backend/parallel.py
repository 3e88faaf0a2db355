"""Lets threads share a compiled tape: twin critics side by side, and a large product in pieces."""

import math
import time
from collections.abc import Callable, Sequence

import torch

from rlx.backend.compiler.cache import compiled_kernels
from rlx.backend.compiler.lowering import Operation
from rlx.backend.compiler.machine_code import CompiledKernel, NativeCall
from rlx.backend.compiler.schedule import Job, schedule
from rlx.backend.compiler.support import bounds
from rlx.backend.compiler.threads import HAS_SEMAPHORES, ThreadedCall
from rlx.backend.stacking import row_bytes
from rlx.backend.tape import operation, tensors_in, written

Call = Callable[[], None]
Planned = list[tuple[Operation, list[CompiledKernel]]]

_PRODUCTS = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default)
_SECONDS_PER_PRODUCT_TERM, _SECONDS_PER_NUMBER, _SECONDS_PER_KERNEL = 2.2e-11, 6e-11, 2e-8
_LEAST_SECONDS = 4e-5  # Of work that is worth sharing, and of each piece of a product.
_LEAST_GAIN = 1.2
_MOST_JOBS = 1_000  # The time to schedule them grows with the square.
_LEAST_ROWS = 16  # In a piece.


def in_pieces(operations: Sequence[Operation]) -> list[Operation]:
    """With each large product cut into blocks of rows, one for each thread."""
    pieces = []
    for item in operations:
        count = min(torch.get_num_threads(), int(_seconds(item) / _LEAST_SECONDS)) if item.op in _PRODUCTS else 1
        if count < 2 or item.kwargs or not item.outputs[0].is_contiguous() or not compiled_kernels(item):
            pieces.append(item)
            continue
        (*bias, left, right), (output,) = item.args, item.outputs
        height = max(math.ceil(len(left) / count), _LEAST_ROWS)
        for start in range(0, len(left), height):
            rows = slice(start, start + height)
            arguments = *(x.expand(output.shape)[rows] for x in bias), left[rows], right
            pieces.append(operation(item.op, arguments, {}, [output[rows]]))
    return pieces


def native_call(run: Planned, seed_indices: Sequence[int]) -> Call:
    """On as many threads as torch has, where that should be quicker."""
    alone = NativeCall([kernel for _, kernels in run for kernel in kernels], seed_indices, row_bytes)
    threads, seconds = torch.get_num_threads(), [_seconds(item) for item, _ in run]
    if not HAS_SEMAPHORES or threads == 1 or sum(seconds) < _LEAST_SECONDS or len(run) > _MOST_JOBS:
        return alone
    plan = schedule([_job(item, own) for (item, _), own in zip(run, seconds, strict=True)], threads)
    if sum(seconds) < _LEAST_GAIN * plan.seconds:
        return alone
    return Quicker(ThreadedCall([kernels for _, kernels in run], plan, seed_indices, row_bytes, alone), alone)


def _job(item: Operation, seconds: float) -> Job:
    reads, writes = tensors_in((item.args, item.kwargs)), written(item)
    return Job([bounds(x) for x in reads if x.numel()], [bounds(x) for x in writes if x.numel()], seconds)


def _seconds(item: Operation) -> float:
    seconds = _SECONDS_PER_KERNEL + _SECONDS_PER_NUMBER * sum(x.numel() for x in tensors_in((item.args, item.outputs)))
    if item.op in _PRODUCTS:
        left, right = item.args[-2:]
        return max(seconds, _SECONDS_PER_PRODUCT_TERM * left.numel() * right.shape[1])
    return seconds


class Quicker:
    """Of two calls with the same effect, makes the one that has lately been quicker.

    Threads lose to a lone one where other processes have the cores, and that can change at any time.
    """

    _STINT, _TRIAL = 1.0, 0.025  # Seconds.

    def __init__(self, favourite: Call, other: Call, clock: Callable[[], float] = time.perf_counter) -> None:
        self._calls, self._clock = [favourite, other], clock
        self._means = [0.0, math.inf]
        self._chosen, self._period, self._seconds, self._count = 0, self._TRIAL, 0.0, 0
        self._is_trial = False

    def __call__(self) -> None:
        start = self._clock()
        self._calls[self._chosen]()
        self._seconds += self._clock() - start
        self._count += 1
        if self._seconds > self._period:
            self._means[self._chosen] = self._seconds / self._count
            self._is_trial, self._seconds, self._count = not self._is_trial, 0.0, 0
            self._chosen = 1 - self._chosen if self._is_trial else self._means.index(min(self._means))
            self._period = self._TRIAL if self._is_trial else self._STINT
