"""Times rlx and Stable-Baselines3 on the same work, each at its best thread and environment count.

    scripts/setup bench
    .venv/bin/python scripts/benchmark.py [WORKLOAD ...]

Every measurement is a fresh process, and covers steady training alone. A first pass finds each contender's
best setting. Those are then timed in turn several times, and the medians are compared.
"""

import argparse
import csv
import itertools
import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from rlx.cli.tables import table
from rlx.core.machine import usable_cores

PEER = "Stable-Baselines3"
EPSILON = 0.05
TARGET_EVERY = 1_024
LEARNING_RATE = 1e-4
CAPACITY = 50_000


@dataclass(frozen=True)
class Workload:
    game: str | None  # None is CartPole.
    hidden: list[int]
    batch_size: int
    train_every: int
    updates: int
    filling: int  # Steps before learning starts.
    warm_up: int  # Steps of learning before the clock starts.
    timed: int
    env_counts: tuple[int, ...]
    variants: tuple[str, ...]  # Of rlx, as overrides.


CARTPOLE_A = Workload(None, [64, 64], 64, 4, 1, 1_024, 1_024, 16_384, (8, 64, 256), ("seeds=1", "seeds=10"))
PONG = Workload("pong", [512], 32, 4, 1, 16_384, 256, 1_024, (8, 64), ("algo=dqn", "algo=double_dqn"))
WORKLOADS = {
    "cartpole_a": CARTPOLE_A,
    "cartpole_b": replace(CARTPOLE_A, hidden=[256, 256], train_every=256, updates=128, timed=4_096, env_counts=(64,)),
    "pong": PONG,
    # One of the busiest screens, where few patches repeat.
    "beam_rider": replace(PONG, game="beam_rider", env_counts=(64,), variants=("algo=dqn",)),
}


@dataclass(frozen=True)
class Setting:
    contender: str
    threads: int
    envs: int
    subprocesses: bool = False

    def __str__(self) -> str:
        return f"{self.threads} thread(s), {self.envs} envs" + ", in subprocesses" * self.subprocesses


def time_rlx(work: Workload, setting: Setting) -> float:
    """A whole run with its logs on, timed by the clock in its own metrics."""
    import rlx

    start = work.filling + work.warm_up
    overrides = {
        **({"env": "atari", "env.game": work.game} if work.game else {"env": "cartpole"}),
        "env.num_envs": setting.envs,
        "threads": setting.threads,
        "device": "cpu",
        "steps": start + work.timed,
        "network.hidden": str(work.hidden).replace(" ", ""),
        "network.layer_norm": False,
        "replay.capacity": CAPACITY,
        "algo.batch_size": work.batch_size,
        "algo.train_every": work.train_every,
        "algo.updates": work.updates,
        "algo.learning_starts": work.filling,
        "algo.target_every": TARGET_EVERY,
        "algo.loss": "huber",
        "algo.lr": LEARNING_RATE,
        "algo.lr_schedule.end": 1,
        "algo.epsilon.steps": work.filling,
        "algo.epsilon.end": EPSILON,
        "log.every": work.warm_up,
        "eval.every": 0,
        "eval.episodes": 1,
        "eval.max_steps": 1,
    }
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"{key}={value}" for key, value in overrides.items()]
        result = rlx.train(*lines, setting.contender, f"run_dir={folder}", quiet=True)
        with Path(folder, "seed_0", "metrics.csv").open() as file:
            clock = {int(r["step"]): float(r["value"]) for r in csv.DictReader(file) if r["tag"] == "perf/seconds"}
    return len(result.summaries) * work.timed / (clock[start + work.timed] - clock[start])


def time_peer(work: Workload, setting: Setting) -> float:
    """With no logging at all. Its defaults are the Huber loss, Adam and clipping at 10, as set for rlx."""
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env, make_vec_env
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

    torch.set_num_threads(setting.threads)
    if work.game:
        name = f"ale_py:{work.game.title().replace('_', '')}NoFrameskip-v4"
        kind = SubprocVecEnv if setting.subprocesses else DummyVecEnv
        options = {"terminal_on_life_loss": False}
        envs = VecFrameStack(make_atari_env(name, setting.envs, vec_env_cls=kind, wrapper_kwargs=options), 4)
    else:
        envs = make_vec_env("CartPole-v1", setting.envs)
    round_steps = max(work.train_every, setting.envs)
    model = DQN(
        "CnnPolicy" if work.game else "MlpPolicy",
        envs,
        learning_rate=LEARNING_RATE,
        buffer_size=CAPACITY,
        learning_starts=work.filling,
        batch_size=work.batch_size,
        train_freq=round_steps // setting.envs,
        gradient_steps=work.updates * round_steps // work.train_every,
        target_update_interval=TARGET_EVERY,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        policy_kwargs=None if work.game else {"net_arch": work.hidden},
        device="cpu",
    )
    model.learn(work.filling + work.warm_up)
    updates, start = model._n_updates, time.perf_counter()
    model.learn(work.timed, reset_num_timesteps=False)
    seconds = time.perf_counter() - start
    assert model._n_updates - updates == work.timed // work.train_every * work.updates
    envs.close()
    return work.timed / seconds


def measure(work: Workload, setting: Setting) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rate = pool.submit(time_peer if setting.contender == PEER else time_rlx, work, setting).result()
    print(f"  {setting.contender}, {setting}: {rate:,.0f} steps/s", file=sys.stderr)
    return rate


def best_setting(work: Workload, contender: str) -> Setting:
    """The thread count at the most environments, and then the environments at that thread count."""
    rates: dict[Setting, float] = {}

    def best_of(settings: list[Setting]) -> Setting:
        rates.update({setting: measure(work, setting) for setting in settings if setting not in rates})
        return max(rates, key=rates.__getitem__)

    threads = sorted({1, min(2, usable_cores()), usable_cores()})
    best = best_of([Setting(contender, count, work.env_counts[-1]) for count in threads])
    others = [replace(best, envs=envs) for envs in work.env_counts]
    if contender == PEER and work.game:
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
        rates: dict[Setting, list[float]] = {best_setting(work, who): [] for who in (PEER, *work.variants)}
        for _, setting in itertools.product(range(arguments.repeats), rates):
            rates[setting].append(measure(work, setting))
        peer_rate = statistics.median(next(iter(rates.values())))
        for setting, found in rates.items():
            who, rate = setting.contender, statistics.median(found)
            spread = f"{min(found):,.0f}–{max(found):,.0f}"
            label = who if who == PEER else f"rlx {who}"
            rows.append([name, label, str(setting), f"{rate:,.0f}", spread, f"{rate / peer_rate:.2f}×"])
    print(table(["workload", "contender", "best setting", "steps/s", "range", "ratio"], rows, left=[0, 1, 2]))


if __name__ == "__main__":
    main()
