"""Runs a schedule's kernels on several threads, in one call. A thread waits for another's work on a semaphore."""

import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from rlx.backend.compiler.machine_code import CompiledKernel, NativeCall, compile_source
from rlx.backend.compiler.schedule import Schedule

HAS_SEMAPHORES = sys.platform == "linux"

_TRIES = 100_000  # Before a waiting thread sleeps: some 200 µs, where waking it takes 50.
_CELL = 16  # Words: room for a semaphore or a floating-point environment, on cache lines of its own.

_LIBRARY = f"""
declare i32 @sem_post(ptr)
declare i32 @sem_trywait(ptr)
declare i32 @sem_wait(ptr)
declare i32 @fegetenv(ptr)
declare i32 @fesetenv(ptr)
define internal void @wait(ptr %semaphore) {{
start:
  br label %try
try:
  %tries = phi i32 [0, %start], [%next_tries, %again]
  %failed = call i32 @sem_trywait(ptr %semaphore)
  switch i32 %failed, label %again [i32 0, label %done]
again:
  %next_tries = add i32 %tries, 1
  switch i32 %next_tries, label %try [i32 {_TRIES}, label %sleep]
sleep:
  %interrupted = call i32 @sem_wait(ptr %semaphore)
  switch i32 %interrupted, label %sleep [i32 0, label %done]
done:
  ret void
}}
"""
_WAIT = """(ptr %semaphore) {
  call void @wait(ptr %semaphore)
  ret i1 false
}"""
_POST = """(ptr %semaphore) {
  call i32 @sem_post(ptr %semaphore)
  ret i1 false
}"""
# An order is a function's address and two arguments. With it goes the caller's floating-point environment,
# which says whether tiny numbers are flushed to zero.
_START = """(ptr %begun, ptr %ended, ptr %environment, ptr %order, ptr %answer, ptr %new_order) {
  %words = load [3 x ptr], ptr %new_order
  store [3 x ptr] %words, ptr %order
  call i32 @fegetenv(ptr %environment)
  call i32 @sem_post(ptr %begun)
  ret i1 false
}"""
_JOIN = """(ptr %begun, ptr %ended, ptr %environment, ptr %order, ptr %answer) {
  call void @wait(ptr %ended)
  %status = load i32, ptr %answer
  %strayed = trunc i32 %status to i1
  ret i1 %strayed
}"""
_SERVE = """(ptr %begun, ptr %ended, ptr %environment, ptr %order, ptr %answer) {
start:
  br label %next
next:
  call void @wait(ptr %begun)
  %words = load {ptr, ptr, i64}, ptr %order
  %function = extractvalue {ptr, ptr, i64} %words, 0
  %is_dismissed = icmp eq ptr %function, null
  br i1 %is_dismissed, label %stop, label %work
work:
  %table = extractvalue {ptr, ptr, i64} %words, 1
  %count = extractvalue {ptr, ptr, i64} %words, 2
  call i32 @fesetenv(ptr %environment)
  %status = call i32 %function(ptr %table, i64 %count)
  store i32 %status, ptr %answer
  call i32 @sem_post(ptr %ended)
  br label %next
stop:
  ret i1 false
}"""


def _kernel(body: str, *operands: Tensor) -> CompiledKernel:
    return CompiledKernel(compile_source(f'{_LIBRARY}define i1 @"kernel"{body}'), [(x, 0) for x in operands])


def _cell() -> Tensor:
    return torch.zeros(_CELL, dtype=torch.int64, device="cpu")


def _semaphore() -> Tensor:
    ctypes.CDLL(None).sem_init(ctypes.c_void_p((cell := _cell()).data_ptr()), 0, 0)
    return cell


class _Helper:
    """A thread that stays in native code, and ends when no call needs it any more."""

    def __init__(self) -> None:
        self.cells = _semaphore(), _semaphore(), _cell(), _cell(), _cell()
        self.in_use = threading.Lock()
        threading.Thread(target=NativeCall([_kernel(_SERVE, *self.cells)]), name="rlx kernels", daemon=True).start()
        weakref.finalize(self, NativeCall([_kernel(_START, *self.cells, _cell())])).atexit = False


_HELPERS: weakref.WeakValueDictionary[int, _Helper] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_HELPERS.clear)


class ThreadedCall:
    """As a `NativeCall` of each job's kernels in turn. `alone` is that, for when another thread has the helpers."""

    def __init__(
        self,
        jobs: Sequence[Sequence[CompiledKernel]],
        plan: Schedule,
        rows: Sequence[int],
        stride: Callable[[Tensor], int],
        alone: NativeCall,
    ) -> None:
        own, *others = _with_handovers(jobs, plan)
        self._alone, self._shares, self._helpers = alone, [], []
        for number in range(len(others)):
            self._helpers.append(_HELPERS.get(number) or _HELPERS.setdefault(number, _Helper()))
        # The rows share their temporaries, so all threads finish one before any starts the next.
        self._calls = []
        for row in rows:
            starts, joins = [], []
            for helper, kernels in zip(self._helpers, others, strict=True):
                self._shares.append(share := NativeCall(kernels, [row], stride))
                starts.append(_kernel(_START, *helper.cells, torch.tensor(share.words, device="cpu")))
                joins.append(_kernel(_JOIN, *helper.cells))
            self._calls.append(NativeCall([*starts, *own, *joins], [row], stride))

    def __call__(self) -> None:
        if not (in_use := self._helpers[0].in_use).acquire(blocking=False):
            return self._alone()
        try:
            for call in self._calls:
                call()
        finally:
            in_use.release()


def _with_handovers(jobs: Sequence[Sequence[CompiledKernel]], plan: Schedule) -> list[list[CompiledKernel]]:
    """Each thread's kernels. It waits for another only where it needs a later job of that one's than before."""
    places = {job: (thread, place) for thread, own in enumerate(plan.threads) for place, job in enumerate(own)}
    kernels = [list(own) for own in jobs]
    for thread, own in enumerate(plan.threads):
        awaited = [-1] * len(plan.threads)
        for job in own:
            for other, place in dict(sorted(places[need] for need in plan.needs[job])).items():
                if other != thread and place > awaited[other]:
                    awaited[other], semaphore = place, _semaphore()
                    kernels[plan.threads[other][place]].append(_kernel(_POST, semaphore))
                    kernels[job].insert(0, _kernel(_WAIT, semaphore))
    return [[kernel for job in own for kernel in kernels[job]] for own in plan.threads if own]
