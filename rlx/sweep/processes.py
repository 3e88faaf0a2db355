"""Where the jobs of a local sweep get their processes."""

import multiprocessing
import sys
from typing import Any


def job_context() -> Any:
    """A fork server imports torch once for all jobs. The first call starts it, so call early to hide that wait."""
    if sys.platform != "linux":  # On macOS, a process that has loaded torch cannot safely fork.
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(["rlx.sweep.preload"])
    forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")
