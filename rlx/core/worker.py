"""A second thread that works through jobs in order."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

WORKERS_PAUSED = threading.Lock()  # While it is held, no worker is at a job.
_own = threading.local()


def is_worker_thread() -> bool:
    return getattr(_own, "is_worker", False)


def _holding_lock[Result](job: Callable[..., Result], *arguments: Any) -> Result:
    _own.is_worker = True
    with WORKERS_PAUSED:
        return job(*arguments)


class BackgroundWorker:
    """Without a thread of its own it does each job at once, which gives the same results."""

    def __init__(self, *, threaded: bool) -> None:
        # Flushing denormals is a setting of each thread, and a run has it on.
        self._pool = ThreadPoolExecutor(1, "rlx", torch.set_flush_denormal, (True,)) if threaded else None

    def start[Result](self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        if self._pool:
            return self._pool.submit(_holding_lock, job, *arguments)
        done: Future[Result] = Future()
        done.set_result(job(*arguments))
        return done

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
