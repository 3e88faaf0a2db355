"""Shares work that releases the GIL among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise


def in_parallel(work: Callable[[slice], object], count: int, threads: int) -> None:
    """Call `work` on slices that together cover `range(count)`. All have ended before any error is raised."""
    parts = max(min(threads, count), 1)
    first, *others = (slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1)))
    futures = [_pool(threads - 1).submit(work, part) for part in others]
    try:
        work(first)
    finally:
        errors = [error for future in futures if (error := future.exception())]
    if errors:
        raise errors[0]


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "rlx")
