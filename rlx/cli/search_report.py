"""What the terminal shows when a sweep ends, with a search's own lines."""

import shlex
from dataclasses import replace

from rlx.cli.report import report_sweep
from rlx.sweep.job import result_of
from rlx.sweep.plan import number_of
from rlx.sweep.sweeping import SweepResult


def report_sweep_or_search(result: SweepResult) -> int:
    """Returns the exit status. A pruned trial is unfinished on purpose, so it is counted and not listed."""
    if (search := result.search) is None:
        return report_sweep(result)
    jobs = [job for job in result.jobs if number_of(job) not in search.pruned]
    status = report_sweep(replace(result, jobs=jobs))
    if search.left and all(result_of(job).is_over for job in jobs):
        print(f"Continue:  rlx resume {shlex.quote(str(result.path))}")
    finished = search.ended - len(search.pruned) - search.failed
    print(f"Trials:    {finished} finished, {len(search.pruned)} pruned, {search.failed} failed, {search.left} left")
    if search.best:
        print(f"Best:      {search.best}")
    return status or int(bool(search.left))
