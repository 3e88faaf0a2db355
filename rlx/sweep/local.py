"""Runs a sweep's jobs on this machine, each in a process of its own, so that even a crash ends only one."""

import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

import numpy as np
import torch

from rlx.core.machine import available_memory, usable_cores
from rlx.core.types import Array
from rlx.run.callback import Callback, Run
from rlx.run.interrupts import Interrupts
from rlx.run.logs.progress import Progress, Status
from rlx.run.storage.folder import RunFolder
from rlx.sweep.job import run_job
from rlx.sweep.processes import job_context
from rlx.sweep.queue import JobQueue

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


@dataclass(frozen=True)
class _Running:
    folder: RunFolder
    process: Any
    gpu: str | None
    line: Any  # The sweep's end of the pipe on which the job asks whether to go on.


def run_locally(jobs: JobQueue, at_once: int, cores: int, progress: Progress, watches: bool = False) -> int | None:
    """With `watches`, the queue hears of each evaluation. Returns the signal that cut the sweep short, if one did."""
    context, gpus = job_context(), visible_gpus()
    fractions, steps = context.RawArray("d", jobs.size), context.RawArray("q", jobs.size)
    running: dict[int, _Running] = {}
    ended = 0
    # Jobs are told to stop through a pipe, since on Windows a signal would kill them unsaved.
    stop_request, request_stop = context.Pipe(duplex=False)

    with Interrupts() as interrupts, stop_request, request_stop:
        while True:
            while len(running) < at_once and not interrupts.received and (folder := jobs.take()):
                index = ended + len(running)
                takes_a_gpu = gpus and ":" not in folder.read_config()[0].device
                gpu = least_busy(gpus, (job.gpu for job in running.values())) if takes_a_gpu else None
                line, its_line = context.Pipe()
                with its_line:
                    shared = index, fractions, steps
                    arguments = folder, cores, gpu, stop_request, its_line if watches else None, shared
                    (process := context.Process(target=_work, args=arguments)).start()
                running[index] = _Running(folder, process, gpu, line)
            if not running:
                return interrupts.received
            if interrupts.received:
                request_stop.close()
            lines = {job.line: job for job in running.values() if watches and not job.line.closed}
            for ready in wait([*lines, *(job.process.sentinel for job in running.values())], _POLL_SECONDS):
                if ready in lines:
                    _answer(lines[ready], jobs)
            for index in [index for index, job in running.items() if not job.process.is_alive()]:
                job, ended, fractions[index] = running.pop(index), ended + 1, 1
                job.line.close()
                if (exit_code := job.process.exitcode) and not interrupts.received:
                    how = f"signal {signal.Signals(-exit_code).name}" if exit_code < 0 else f"status {exit_code}"
                    job.folder.error_file.write_text(f"The job's process died with {how}.\n")
                progress.say(f"[{ended}/{jobs.size}] {job.folder.path.name}: {jobs.end(job.folder)}")
            if progress.is_due():
                progress.show(Status(sum(fractions) / jobs.size, None, sum(steps), None))


def _answer(job: _Running, jobs: JobQueue) -> None:
    try:
        job.line.send(jobs.should_stop(job.folder, *job.line.recv()))
    except EOFError, ConnectionError:
        job.line.close()


class _Pruning(Callback):
    """Asks the sweep whether a trial is worth going on with. It waits for the answer, so no clock decides that."""

    def __init__(self, line: Any) -> None:
        self._line = line

    def on_evaluation(self, run: Run) -> None:
        every = run.config.eval.every
        if isinstance(every, int) and 0 < every <= run.step and self._ask(run.step // every, run.latest["eval/return"]):
            signal.raise_signal(signal.SIGTERM)  # A pruned trial is left unfinished, and never scored as a whole one.

    def _ask(self, evaluation: int, returns: Array) -> bool:
        try:
            self._line.send((evaluation, float(np.nanmean(returns))))
            return self._line.recv()
        except EOFError, ConnectionError:  # The sweep has died.
            return True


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


def _work(folder: RunFolder, cores: int, gpu: str | None, stop_request: Any, line: Any, shared: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Until the run listens.
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    threading.Thread(target=_stop_when_asked, args=[stop_request], daemon=True).start()
    run_job(folder, _SharedProgress(*shared), cores, [_Pruning(line)] if line else [])


def _stop_when_asked(request: Any) -> None:
    """The sweep closes its end of the pipe to ask, and so does its death."""
    wait([request])
    signal.raise_signal(signal.SIGTERM)
