"""What this machine can spare."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path

import psutil

from rlx.core.errors import UsageError

_CONTROL_GROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")
_PROMISED_MEMORY = ContextVar("promised_memory", default=0)


def usable_cores() -> int:
    allowed = os.process_cpu_count() or 1
    # A container sees all of the host's cores, but may be allowed only so much of their time.
    shares = [
        *(_numbers_in(group / "cpu.max") for group in _control_groups("")),
        *(
            _numbers_in(group / "cpu.cfs_quota_us") + _numbers_in(group / "cpu.cfs_period_us")
            for group in _control_groups("cpu")
        ),
    ]
    quotas = (max(share[0] // share[1], 1) for share in shares if len(share) == 2)
    return min([allowed, psutil.cpu_count(logical=False) or allowed, *quotas])


def available_memory() -> int:
    # psutil reports the host's memory, which a container may not be allowed to use.
    files = [group / "memory.max" for group in _control_groups("")]
    files += [group / "memory.limit_in_bytes" for group in _control_groups("memory")]
    limits = [limit for file in files for limit in _numbers_in(file)]
    return max(min([psutil.virtual_memory().available, *limits]), _PROMISED_MEMORY.get())


def assuming_memory(nbytes: int) -> AbstractContextManager[object]:
    """For checking a job that will run on another machine, which has this much."""
    return _PROMISED_MEMORY.set(nbytes)


def _control_groups(controller: str) -> list[Path]:
    """The folders of this process's group and of those above it. In version 2, the controller has no name."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    entries = (line.split(":", 2) for line in lines)
    own = next((Path(path.lstrip("/")) for _, names, path in entries if controller in names.split(",")), Path())
    return [_CONTROL_GROUPS / controller / path for path in (own, *own.parents)]


def _numbers_in(file: Path) -> list[int]:
    """No limit is written as `max` or −1, which are left out."""
    return [int(word) for word in file.read_text().split() if word.isdecimal()] if file.exists() else []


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
