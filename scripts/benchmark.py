"""Times rlx and a peer on the same work, each at its best thread and environment count.

    scripts/setup bench
    .venv/bin/python scripts/benchmark.py [WORKLOAD ...]

Every measurement is a fresh process, and covers steady training alone. A first pass finds each contender's
best setting. Those are then timed in turn several times, and the medians are compared.
"""

import argparse
import itertools
import multiprocessing
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from rlx.cli.tables import table
from rlx.core.machine import usable_cores

from workloads import WORKLOADS, Setting, Workload


def measure(work: Workload, setting: Setting) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rate = pool.submit(work.time_peer if setting.contender == work.peer else work.time_rlx, setting).result()
    print(f"  {setting.contender}, {setting}: {rate:,.0f} steps/s", file=sys.stderr)
    return rate


def best_setting(work: Workload, contender: str) -> Setting:
    """The thread count at the most environments, and then the environments at that thread count."""
    rates: dict[Setting, float] = {}

    def best_of(settings: list[Setting]) -> Setting:
        rates.update({setting: measure(work, setting) for setting in settings if setting not in rates})
        return max(rates, key=rates.__getitem__)

    if work.threads:
        return Setting(contender, work.threads, work.env_counts[0])
    threads = sorted({1, min(2, usable_cores()), usable_cores()})
    best = best_of([Setting(contender, count, work.env_counts[-1]) for count in threads])
    others = [replace(best, envs=envs) for envs in work.env_counts]
    if contender == work.peer and work.game:
        others.append(replace(best, envs=8, subprocesses=True))
    return best_of(others)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()}")

    rows = []
    for name in arguments.workloads or WORKLOADS:
        print(name, file=sys.stderr)
        work = WORKLOADS[name]
        rates: dict[Setting, list[float]] = {best_setting(work, who): [] for who in (work.peer, *work.variants)}
        for _, setting in itertools.product(range(arguments.repeats), rates):
            rates[setting].append(measure(work, setting))
        peer_rate = statistics.median(next(iter(rates.values())))
        for setting, found in rates.items():
            who, rate = setting.contender, statistics.median(found)
            spread = f"{min(found):,.0f}–{max(found):,.0f}"
            label = who if who == work.peer else f"rlx {who}"
            rows.append([name, label, str(setting), f"{rate:,.0f}", spread, f"{rate / peer_rate:.2f}×"])
    print(table(["workload", "contender", "best setting", "steps/s", "range", "ratio"], rows, left=[0, 1, 2]))


if __name__ == "__main__":
    main()
