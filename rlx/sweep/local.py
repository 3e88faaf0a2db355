"""Runs a sweep's jobs on this machine, each in a process of its own, so that even a crash ends only one."""

import os
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable
from multiprocessing.connection import wait
from typing import Any

import torch

from rlx.core.machine import available_memory, usable_cores
from rlx.run.interrupts import Interrupts
from rlx.run.logs.progress import Progress, Status
from rlx.run.storage.folder import RunFolder
from rlx.sweep.job import result_of, run_job
from rlx.sweep.processes import job_context

_PROCESS_BYTES = 600_000_000  # Python, torch and the environments.
_POLL_SECONDS = 0.2


def share_machine(jobs: int, threads: int, memory: int, most: int | None) -> tuple[int, int]:
    """How many jobs to run at once, and the cores for each. Each asks for `threads` at least."""
    cores = usable_cores()
    at_once = max(1, min(jobs, most or cores // threads, available_memory() // (memory + _PROCESS_BYTES)))
    return at_once, max(1, cores // at_once)


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. Counting them opens no context."""
    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else list(map(str, range(count)))


def least_busy(gpus: list[str], in_use: Iterable[str | None]) -> str | None:
    return min(gpus, key=Counter(in_use).__getitem__, default=None)


def run_locally(folders: list[RunFolder], at_once: int, cores: int, progress: Progress) -> int | None:
    """Returns the signal that cut the sweep short, if one did."""
    context = job_context()
    fractions, steps = context.RawArray("d", len(folders)), context.RawArray("q", len(folders))
    waiting, ended = deque(enumerate(folders)), 0
    running: dict[int, Any] = {}
    gpus, gpu_of = visible_gpus(), dict[int, str | None]()
    # Jobs are told to stop through a pipe, since on Windows a signal would kill them unsaved.
    stop_request, request_stop = context.Pipe(duplex=False)

    with Interrupts() as interrupts, stop_request, request_stop:
        while running or (waiting and not interrupts.received):
            if waiting and len(running) < at_once and not interrupts.received:
                index, folder = waiting.popleft()
                names_its_gpu = ":" in folder.read_config()[0].device
                gpu_of[index] = None if names_its_gpu else least_busy(gpus, map(gpu_of.get, running))
                arguments = (folder, cores, gpu_of[index], stop_request, index, fractions, steps)
                running[index] = context.Process(target=_work, args=arguments)
                running[index].start()
                continue
            if interrupts.received:
                request_stop.close()
            wait([process.sentinel for process in running.values()], _POLL_SECONDS)
            for index in [index for index, process in running.items() if not process.is_alive()]:
                exit_code, ended, fractions[index] = running.pop(index).exitcode, ended + 1, 1
                if exit_code and not interrupts.received:
                    how = f"signal {signal.Signals(-exit_code).name}" if exit_code < 0 else f"status {exit_code}"
                    folders[index].error_file.write_text(f"The job's process died with {how}.\n")
                progress.say(f"[{ended}/{len(folders)}] {folders[index].path.name}: {_outcome(folders[index])}")
            if progress.is_due():
                progress.show(Status(sum(fractions) / len(folders), None, sum(steps), None))
    return interrupts.received


def _outcome(folder: RunFolder) -> str:
    result = result_of(folder)
    if folder.error_file.exists() or result.failures:
        return "failed"
    return f"return {result.objective:.2f}" if result.is_over else "stopped"


class _SharedProgress(Progress):
    """Leaves a job's progress where the sweep's process can read it."""

    def __init__(self, index: int, fractions: Any, steps: Any) -> None:
        super().__init__()
        self._index, self._fractions, self._steps = index, fractions, steps
        self._first_steps: int | None = None
        self._next_showing = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_showing

    def show(self, status: Status) -> None:
        self._next_showing = time.monotonic() + _POLL_SECONDS
        if self._first_steps is None:
            self._first_steps = status.total_steps
        self._fractions[self._index] = status.fraction
        self._steps[self._index] = status.total_steps - self._first_steps


def _work(
    folder: RunFolder, cores: int, gpu: str | None, stop_request: Any, index: int, fractions: Any, steps: Any
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Until the run listens.
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    threading.Thread(target=_stop_when_asked, args=[stop_request], daemon=True).start()
    run_job(folder, _SharedProgress(index, fractions, steps), cores)


def _stop_when_asked(request: Any) -> None:
    """The sweep closes its end of the pipe to ask, and so does its death."""
    wait([request])
    signal.raise_signal(signal.SIGTERM)
