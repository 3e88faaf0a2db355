"""Where the jobs of a local sweep get their processes."""

import multiprocessing
from typing import Any


def job_context() -> Any:
    """A fork server imports torch once for all jobs. The first call starts it, so call early to hide that wait."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(["rlx.sweep.preload"])
    forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")
