"""A few steps of one copy, which show how fast an environment is and what exactly it gives."""

import hashlib
import statistics
import time
from typing import NamedTuple

import numpy as np
import psutil

from rlx.core.global_random import RandomState
from rlx.envs.task import Simulator, Task

COMPARED_STEPS = 3

_MOST_STEPS = 20
_ENOUGH_SECONDS = 0.03


class Trial(NamedTuple):
    digest: bytes  # Of the reset and the first `COMPARED_STEPS` steps.
    seconds: float  # For a typical step.
    cpu_share: float  # Below 1 for an environment that waits, as on a socket.


def run_trial(task: Task, simulator: Simulator, *, is_timed: bool = False) -> Trial:
    """`simulator` has one copy."""
    digest, durations, process = hashlib.sha256(), [], psutil.Process()
    waits, cpu_seconds, is_over = 0, 0.0, True
    with RandomState(["numpy", "python"], 0):  # Whatever draws from those must not disturb training.
        for step in range(_MOST_STEPS if is_timed else COMPARED_STEPS):
            if is_over:
                simulator.reset({0: step})
            observation, action = simulator.observation, task.idle_action(simulator.action_mask)
            waits -= process.num_ctx_switches().voluntary
            start, cpu_start = time.perf_counter(), time.thread_time()
            outcome = simulator.step(action, np.ones(1, bool))
            durations.append(time.perf_counter() - start)
            cpu_seconds += time.thread_time() - cpu_start
            waits += process.num_ctx_switches().voluntary
            is_over = outcome.terminated[0] or outcome.truncated[0]
            if step < COMPARED_STEPS:
                digest.update(b"".join(array.tobytes() for array in (observation, simulator.observation, *outcome)))
            if step + 1 >= COMPARED_STEPS and sum(durations) > _ENOUGH_SECONDS:
                break
    # A busy machine stretches the steps too, but the process does not yield of its own accord.
    cpu_share = min(cpu_seconds / sum(durations), 1) if waits >= len(durations) else 1
    return Trial(digest.digest(), statistics.median(durations), cpu_share)
