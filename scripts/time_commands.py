"""Times every command and every algorithm as a user runs it, on a small input and on a large one.

    scripts/setup minari,onnx,pettingzoo
    .venv/bin/python scripts/time_commands.py [commands | algorithms]

A figure is one fresh process, from its start to its exit. Memory is the peak of its largest process.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time

from rlx.config.catalog import Catalog
from rlx.config.compose import compose
from rlx.core.tables import table

PREPARATIONS = [
    "train algo=ppo env=acrobot steps=100_000 run_dir=teacher",
    "record teacher episodes=20 --out expert",
    "train algo=alphazero env=connect_four steps=64 eval.every=0 eval.episodes=2 env.opponent=random run_dir=player",
]
# A command, and its small and its large size. Later ones use the folders of earlier ones.
COMMANDS = {
    "train": ("train algo=double_dqn env=acrobot steps={0} run_dir=train_{0}", 2_000, 1_000_000),
    "resume": ("resume train_{0} steps={0} checkpoint.every=0", 2_000, 1_000_000),
    "sweep": ("train -m algo=q_learning env=frozen_lake steps=1e5 seed=range({0}) run_dir=sweep_{0}", 2, 60),
    "compare": ("compare sweep_{0}", 2, 60),
    "eval": ("eval teacher episodes={0}", 2, 1_000),
    "record": ("record teacher episodes={0} --out record_{0}", 2, 500),
    "export": ("export train_{0}", 2_000, 1_000_000),
    "estimate": ("estimate problem=integral samples={0} --out estimate_{0}", 10_000, 100_000_000),
    "search": ("eval player episodes=2 opponent=random video=false simulations={0}", 8, 8_000),
}
# By class, a short run that no default was tuned on. The large input is ten seeds of it.
TRAINING = {
    "Planner": "env=frozen_lake env.kwargs.map_name=8x8",
    "Tabular": "env=frozen_lake env.kwargs.map_name=8x8 steps=2e6",
    "DQN": "env=gym env.id=CartPole-v1 steps=24_000",
    "OnPolicy": "env=gym env.id=CartPole-v1 steps=64_000",
    **dict.fromkeys(["DDPG", "TD3", "SAC"], "env=gym env.id=MountainCarContinuous-v0 steps=12_000"),
    "BehaviorCloning": "env=acrobot algo.dataset=expert steps=200_000",
    "MultiAgent": "env=high_card env.players=3 steps=32_000",
    "AlphaZero": "env=tic_tac_toe steps=2_000",
    "AlphaGo": "env=go env.size=5 env.opponent=random algo.records.games=16 "
    + " ".join(f"algo.{stage}.games=64" for stage in ("cloning", "self_play", "value")),
}


def run(command: str) -> list[str]:
    start = time.perf_counter()
    print(f"rlx {command}", file=sys.stderr)
    arguments = [sys.executable, "-m", "rlx", *shlex.split(command)]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("That command failed.")
    return [f"{time.perf_counter() - start:.1f}", f"{usage.ru_maxrss / 1000:,.0f}"]


def time_commands() -> str:
    rows = [
        [name, *(cell for size in sizes for cell in (f"{size:,}", *run(command.format(size))))]
        for name, (command, *sizes) in COMMANDS.items()
    ]
    return table(["command", *["size", "s", "MB"] * 2], rows, left=[0])


def time_algorithms() -> str:
    rows = []
    for algo in Catalog().options("algo"):
        task, row = TRAINING[compose([f"algo={algo}"])["algo"]["_target_"].rpartition(":")[2]], [algo]
        for seeds in (1, 10):
            row += run(f"train algo={algo} {task} seeds={seeds} eval.every=0")
        rows.append(row)
    return table(["algo", "one seed: s", "MB", "ten seeds: s", "MB"], rows, left=[0])


def main() -> None:
    parts = {"commands": time_commands, "algorithms": time_algorithms}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for command in PREPARATIONS:
            run(command)
        for name in [chosen] if chosen else parts:
            print(parts[name](), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
