"""Shares a row of operators among threads. Those that touch the same memory keep their order, so no bit changes."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

Span = tuple[int, int]  # Of addresses.

_HANDOVER_SECONDS = 4e-7
_SECONDS_PER_BYTE_MOVED = 5e-11  # From one core's cache to another's.


class Job(NamedTuple):
    reads: list[Span]
    writes: list[Span]
    seconds: float  # An estimate.


class Schedule(NamedTuple):
    """Jobs go by their numbers."""

    threads: list[list[int]]  # Each one's jobs, in order.
    needs: list[set[int]]  # For each job, those that must be over before it starts.
    seconds: float


def schedule(jobs: Sequence[Job], threads: int) -> Schedule:
    """The job with the longest way to the end goes first, where it can start soonest (Topcuoglu et al., 2002)."""
    needs = [{old for old in range(new) if _conflict(jobs[old], job)} for new, job in enumerate(jobs)]
    way = [job.seconds for job in jobs]
    for number in reversed(range(len(jobs))):
        for need in needs[number]:
            way[need] = max(way[need], jobs[need].seconds + way[number])

    busy: list[list[tuple[float, float, int]]] = [[] for _ in range(threads)]  # Starts, ends and jobs.
    placed: dict[int, tuple[int, float]] = {}  # The thread and the end.

    def start_on(thread: int, number: int) -> float:
        start = 0.0
        for need in needs[number]:
            home, end = placed[need]
            start = max(start, end if home == thread else end + _handover(jobs[need], jobs[number]))
        for taken_from, taken_to, _ in busy[thread]:
            if start + jobs[number].seconds > taken_from:
                start = max(start, taken_to)
        return start

    for number in sorted(range(len(jobs)), key=lambda number: -way[number]):
        start, thread = min((start_on(thread, number), thread) for thread in range(threads))
        placed[number] = thread, start + jobs[number].seconds
        bisect.insort(busy[thread], (start, placed[number][1], number))
    return Schedule([[number for *_, number in own] for own in busy], needs, max(end for _, end in placed.values()))


def _conflict(old: Job, new: Job) -> bool:
    return bool(_common(old.writes, new.reads) or _common(old.writes, new.writes) or _common(old.reads, new.writes))


def _handover(old: Job, new: Job) -> float:
    return _HANDOVER_SECONDS + _SECONDS_PER_BYTE_MOVED * _common(old.writes, new.reads)


def _common(some: list[Span], others: list[Span]) -> int:
    """Bytes."""
    total = 0
    for start, end in some:
        for other_start, other_end in others:
            if start < other_end and other_start < end:
                total += min(end, other_end) - max(start, other_start)
    return total
