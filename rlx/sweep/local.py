"""Runs a sweep's jobs on this machine, each in a process of its own, so that even a crash ends only one."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from multiprocessing.connection import wait
from typing import Any

from rlx.core.machine import available_memory, usable_cores
from rlx.run.folder import RunFolder
from rlx.run.interrupts import Interrupts
from rlx.run.progress import Progress, Status
from rlx.sweep.job import result_of, run_job
from rlx.sweep.processes import job_context

_PROCESS_BYTES = 600_000_000  # Python, torch and the environments.
_POLL_SECONDS = 0.2


def share_machine(jobs: int, threads: int, memory: int, most: int | None) -> tuple[int, int]:
    """How many jobs to run at once, and the cores for each. Each asks for `threads` at least."""
    cores = usable_cores()
    at_once = max(1, min(jobs, most or cores // threads, available_memory() // (memory + _PROCESS_BYTES)))
    return at_once, max(1, cores // at_once)


def run_locally(
    folders: list[RunFolder], changes: dict[str, Any], at_once: int, cores: int, progress: Progress
) -> int | None:
    """Returns the signal that cut the sweep short, if one did."""
    context = job_context()
    fractions, steps = context.RawArray("d", len(folders)), context.RawArray("q", len(folders))
    waiting, ended = deque(enumerate(folders)), 0
    running: dict[int, Any] = {}

    with Interrupts() as interrupts:
        has_told_jobs = False
        while running or (waiting and not interrupts.received):
            if waiting and len(running) < at_once and not interrupts.received:
                index, folder = waiting.popleft()
                arguments = (folder, changes, cores, index, fractions, steps)
                running[index] = context.Process(target=_work, args=arguments)
                running[index].start()
                continue
            if interrupts.received and not has_told_jobs:
                has_told_jobs = True
                for process in running.values():
                    process.terminate()  # SIGTERM, on which a job saves and ends.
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


def _work(folder: RunFolder, changes: dict[str, Any], cores: int, index: int, fractions: Any, steps: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Until the run listens. The sweep passes Ctrl-C on as SIGTERM.
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    run_job(folder, changes, _SharedProgress(index, fractions, steps), cores)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
