"""Times rlx and its peers on the same work, each at its best count of threads, processes and environments.

    scripts/setup bench,pettingzoo && scripts/setup-peers
    .venv/bin/python scripts/benchmark.py [WORKLOAD ...]

Every measurement is a fresh process, held to its share of the cores. A first pass finds each contender's best
setting. Those are then timed in turn several times, and the medians are compared with the fastest peer's.
"""

import argparse
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from rlx.core.machine import usable_cores
from rlx.core.tables import table

from timing import Setting
from workloads import WORKLOADS

SCRIPTS = Path(__file__).parent
APART = ("Tianshou", "SBX", "rejax", "RLtools")  # These live in .venv-peers.


class Timing(NamedTuple):
    rate: float  # In steady training, summed over the seeds.
    seconds: float  # For all seeds, with starting and compiling.


def measure(name: str, setting: Setting) -> Timing:
    python = SCRIPTS.parent / ".venv-peers/bin/python" if setting.contender in APART else sys.executable
    command = [python, SCRIPTS / "workloads.py", name, json.dumps(asdict(setting))]
    cores, start, processes = sorted(os.sched_getaffinity(0)), time.perf_counter(), []
    for number in range(setting.processes):
        own = cores if setting.subprocesses else cores[number * setting.threads :][: setting.threads]
        pinned = ["taskset", "-c", ",".join(map(str, own)), *command]
        processes.append(subprocess.Popen(pinned, stdout=subprocess.PIPE, text=True))
    rate = sum(float(process.communicate()[0].split()[-1]) for process in processes)
    # A peer that trains one seed at a time would go round again for the others.
    rounds = math.ceil(WORKLOADS[name].seeds / (setting.processes * setting.seeds))
    print(f"  {setting.contender}, {setting}: {rate:,.0f} steps/s", file=sys.stderr)
    return Timing(rate, rounds * (time.perf_counter() - start))


def best_setting(name: str, contender: str) -> Setting:
    """How to use the cores at the most environments, and then the environments."""
    work, rates = WORKLOADS[name], {}

    def best_of(settings: list[Setting]) -> Setting:
        if len({*settings, *rates}) == 1:
            return settings[0]
        rates.update({setting: measure(name, setting).rate for setting in settings if setting not in rates})
        return max(rates, key=rates.__getitem__)

    cores, most_envs = usable_cores(), work.env_counts[-1]
    if work.seeds > 1:
        processes, stacks = math.gcd(cores, work.seeds), contender == "rejax" or contender not in work.peers
        best = Setting(contender, 1, most_envs, processes, work.seeds // processes if stacks else 1)
    else:
        counts = [min(work.threads, cores)] if work.threads else sorted({1, min(2, cores), cores})
        best = best_of([Setting(contender, count, most_envs) for count in counts])
    others = [replace(best, envs=envs) for envs in work.env_counts]
    if contender in work.peers and work.game:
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
    for name in arguments.workloads or [name for name, work in WORKLOADS.items() if work.device == "cpu"]:
        print(name, file=sys.stderr)
        work = WORKLOADS[name]
        timings = {best_setting(name, contender): [] for contender in (*work.peers, *work.variants)}
        for _, setting in itertools.product(range(arguments.repeats), timings):
            timings[setting].append(measure(name, setting))
        medians = {
            setting: Timing(*map(statistics.median, zip(*found, strict=True))) for setting, found in timings.items()
        }
        fastest = max(median.rate for setting, median in medians.items() if setting.contender in work.peers)
        for setting, (rate, seconds) in medians.items():
            who, spread = setting.contender, f"{min(timings[setting]).rate:,.0f}–{max(timings[setting]).rate:,.0f}"
            label = who if who in work.peers else f"rlx {who}"
            rows.append([name, label, str(setting), f"{rate:,.0f}", spread, f"{rate / fastest:.2f}×", f"{seconds:.1f}"])
    header = ["workload", "contender", "best setting", "steps/s", "range", "ratio", "whole process, s"]
    print(table(header, rows, left=[0, 1, 2]))


if __name__ == "__main__":
    main()
