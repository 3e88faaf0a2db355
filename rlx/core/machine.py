"""What this machine can spare."""

import ctypes
import os
import platform
from pathlib import Path

import psutil

from rlx.core.errors import UsageError

_CONTAINER_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def available_memory() -> int:
    available = psutil.virtual_memory().available
    # psutil reports the host's memory, which a container may not be allowed to use.
    limit = _CONTAINER_MEMORY_LIMIT.read_text().strip() if _CONTAINER_MEMORY_LIMIT.exists() else "max"
    return available if limit == "max" else min(available, int(limit))


def refuse_beyond_memory(nbytes: int, what: str, settings: str) -> None:
    if nbytes > available_memory():
        raise UsageError(f"{what} needs {gigabytes(nbytes)} of memory, and less is free. Lower {settings}.")


def keep_freed_memory() -> None:
    """Stop glibc from handing each freed tensor back to the system: the page faults cost Atari a tenth."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 256 << 20)
        mallopt(mmap_threshold, 32 << 20)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"
