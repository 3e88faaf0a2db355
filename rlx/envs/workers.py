"""Steps an environment's copies in worker processes. Their number never changes a result.

Gymnasium's AsyncVectorEnv does not serve: it takes a process for each copy, cannot leave a copy idle or hold
evaluation's copies beside training's, and its processes run a user's script again from the top.
"""

import logging
import math
import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import count
from typing import Any, Literal

import numpy as np

from rlx.core import remote
from rlx.core.errors import UsageError, describe
from rlx.core.machine import available_memory
from rlx.core.shared_arrays import Region, new_memory_file
from rlx.core.types import Array, Count
from rlx.envs.infos import Numbers
from rlx.envs.task import Outcome, Simulator, Task
from rlx.envs.trial import Trial, run_trial
from rlx.envs.worker_process import Host, float_mode, packed_for_workers

log = logging.getLogger(__name__)

WorkerCount = Count | Literal["auto"]

USUAL_TIMEOUT = 60.0

_SECONDS_WORTH_A_CALL = 0.0003  # What workers must save on each step of all copies. A call costs about half.
_SECONDS_OF_BOOKKEEPING = 0.0001  # In the trial's step of one copy, at the most. It does not grow with the copies.
_SECONDS_WORTH_A_START = 1.5  # And over the whole run.
_USUAL_EPISODE = 300
_MOST_FOR_WAITING = 16
_BYTES_PER_WORKER = 300_000_000
_SLACK = 10  # How many times slower than expected a call may be, before it counts towards the timeout.


class Workers:
    """A task's processes. They start when first needed, serve training and evaluation alike, and end at `close`."""

    def __init__(self, task: Task, make: Callable[[Any, int], Simulator], wanted: WorkerCount, timeout: float) -> None:
        """`make(task, copies)` steps them in the process that calls it."""
        self._task, self._make, self._wanted, self._timeout = task, make, wanted, timeout
        self._remotes: list[remote.Remote] = []
        self._handles = count()
        self._regions: dict[int, Region] = {}  # Of the open simulators, by handle.
        self._failure: UsageError | None = None
        weakref.finalize(self, _close_all, self._remotes)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # A worker has none of its own.

    @property
    def running(self) -> int:
        return len(self._remotes)

    def simulator(self, copies: int, *, evaluation: bool) -> Simulator:
        if (workers := self._count_for(copies, evaluation)) > 1:
            try:
                self._start(workers)
            except UsageError as error:
                if self._wanted != "auto" or self._remotes or self._failure:
                    raise
                log.warning(str(error))
                self._wanted = 1
            else:
                return self._open(copies, workers)
        return self._make(self._task, copies)

    def call(self, method: str, arguments: Mapping[int, Sequence[Any]], copies: int = 0) -> list[Any]:
        """Call a method of `Host` in the workers named, all at once. Each handles up to `copies` copies."""
        if self._failure:
            raise self._failure
        patience = _SLACK * self._timeout if method in ("load", "open") else self._timeout
        patience += _SLACK * copies * (self._trial.seconds if self._trial else 0)
        for worker, own in arguments.items():
            self._remotes[worker].send(method, *own)
        answers, errors = [], []
        for worker in arguments:
            try:
                answers.append(self._remotes[worker].receive(patience))
            except remote.Died as error:
                advice = " If it is only slow, raise env.worker_timeout." * isinstance(error, remote.Hung)
                self._abandon(f"A worker process for {self._task.name} {error}.{advice} To go on, use rlx resume.")
                raise self._failure or error from None
            except (Exception, SystemExit) as error:  # The others' answers are still read, so the workers stay in step.
                errors.append(error)
            except KeyboardInterrupt:
                self._abandon("The worker processes were interrupted.")
                raise
        if errors:
            raise errors[0]
        return answers

    def release(self, handle: int, workers: int) -> None:
        if self._regions.pop(handle, None):
            self.call("release", dict.fromkeys(range(workers), (handle,)))

    def close(self) -> None:
        _close_all(self._remotes)
        self._regions.clear()
        self._failure = None

    def _open(self, copies: int, workers: int) -> Simulator:
        empty, rewards, flags = self._make(self._task, 0), self._task.zero_returns(0), np.zeros(0, bool)
        forms = {"observation": empty.observation, "action_mask": empty.action_mask, "active": flags}
        forms |= Outcome(rewards, flags, flags, terminal=rewards.astype(bool))._asdict()
        fields = [(name, form.dtype, (copies, *form.shape[1:])) for name, form in forms.items() if form is not None]
        start = max((region.end for region in self._regions.values()), default=0)
        handle, region = next(self._handles), Region(start, np.dtype(fields, align=True))
        arrays = region.arrays(self._shared_file)
        shares = {worker: (handle, region, slice(worker, None, workers), float_mode()) for worker in range(workers)}
        self.call("open", shares)
        self._regions[handle] = region
        return ParallelSimulator(self, workers, handle, arrays)

    @cached_property
    def _shared_file(self) -> int:
        weakref.finalize(self, os.close, file := new_memory_file())
        return file

    def _abandon(self, cause: str) -> None:
        self.close()
        self._failure = UsageError(cause)

    def _count_for(self, copies: int, evaluation: bool) -> int:
        task = self._task
        if not remote.IS_SUPPORTED or copies == 1:
            return 1
        if self._wanted != "auto":
            return min(self._wanted, copies)
        if task.cores == 1 or not self._trial:
            return 1
        for_waiting = min(int(task.cores / max(self._trial.cpu_share, 0.01)), _MOST_FOR_WAITING)
        fitting = self.running + available_memory() // _BYTES_PER_WORKER
        workers = max(min(max(task.cores, for_waiting), copies, fitting), 1)
        # Each step takes as long as the largest share, so workers that would not shrink it are left out.
        share = math.ceil(copies / workers)
        saved = (self._trial.seconds - _SECONDS_OF_BOOKKEEPING) * (copies - share)
        steps = (task.time_limit or _USUAL_EPISODE) if evaluation else task.planned_steps / copies
        is_worth_it = saved > _SECONDS_WORTH_A_CALL and (self.running or saved * steps > _SECONDS_WORTH_A_START)
        if not is_worth_it:
            return 1
        return min(math.ceil(copies / share), self.running or workers)

    @cached_property
    def _trial(self) -> Trial | None:
        """None for an environment that raises. The run will meet that error itself."""
        with suppress(Exception), closing(self._make(self._task, 1)) as simulator:
            return run_trial(self._task, simulator, is_timed=self._wanted == "auto")
        return None

    def _start(self, workers: int) -> None:
        if self._failure:
            raise self._failure
        if not (new := range(self.running, workers)):
            return
        try:
            package = packed_for_workers(self._task, self._make)
            self._remotes += [remote.Remote(Host, self._shared_file) for _ in new]
            digests = self.call("load", dict.fromkeys(new, (package, float_mode(), self._trial is not None)))
            cause = "it plays differently there, as when a script has changed its module" * self._differs(digests)
        except Exception as error:
            cause = describe(error)
        if cause:
            if not new.start:
                self.close()
            raise UsageError(f"{self._task.name} cannot be stepped in worker processes: {cause}. Set env.workers=1.")

    def _differs(self, digests: list[bytes]) -> bool:
        if not self._trial or set(digests) == {self._trial.digest}:
            return False
        with closing(self._make(self._task, 1)) as simulator:  # It may differ from one trial to the next anyway.
            return run_trial(self._task, simulator).digest == self._trial.digest


def _close_all(remotes: list[remote.Remote]) -> None:
    for process in remotes:
        process.hang_up()
    while remotes:
        remotes.pop().close()


class ParallelSimulator(Simulator):
    """Copies are dealt out in turn, so that the work stays even as seeds and episodes end."""

    def __init__(self, workers: Workers, size: int, handle: int, arrays: dict[str, Array]) -> None:
        self._workers, self._size, self._handle, self._arrays = workers, size, handle, arrays
        self._largest_share = math.ceil(len(arrays["active"]) / size)
        self._look()

    def reset(self, seeds: dict[int, int | None]) -> None:
        shares = {worker: {own: seeds[copy] for own, copy in share.items()} for worker, share in self._dealt(seeds)}
        self._call("reset", {worker: (self._handle, own) for worker, own in shares.items()})
        self._look()

    def step(self, actions: Array, active: Array) -> Outcome:
        self._arrays["active"][:] = active
        arguments = self._handle, actions.tobytes(), actions.dtype.str, actions.shape
        self._call("step", dict.fromkeys(range(self._size), arguments))
        self._look()
        return Outcome(*[self._arrays[name].copy() for name in Outcome._fields])

    def infos(self, copies: Sequence[int]) -> dict[int, Numbers]:
        shares = dict(self._dealt(copies))
        answers = self._call("infos", {worker: (self._handle, list(share)) for worker, share in shares.items()})
        pairs = zip(shares.values(), answers, strict=True)
        found = {share[own]: numbers for share, infos in pairs for own, numbers in infos.items()}
        return {copy: found[copy] for copy in copies if copy in found}

    def close(self) -> None:
        self._workers.release(self._handle, self._size)

    def _dealt(self, copies: Iterable[int]) -> Iterable[tuple[int, dict[int, int]]]:
        """Each worker that has any of these copies, with them by its own numbers."""
        shares: dict[int, dict[int, int]] = {}
        for copy in copies:
            shares.setdefault(copy % self._size, {})[copy // self._size] = copy
        return shares.items()

    def _call(self, method: str, arguments: Mapping[int, Sequence[Any]]) -> list[Any]:
        return self._workers.call(method, arguments, self._largest_share)

    def _look(self) -> None:
        self.observation = self._arrays["observation"].copy()
        if "action_mask" in self._arrays:
            self.action_mask = self._arrays["action_mask"].copy()
