"""Trains each pair of algorithm and environment with its default settings, and rewrites the table of scores.

    scripts/setup box2d,minari,mujoco,pettingzoo
    .venv/bin/python scripts/scores.py [--env NAME ...] [--algo NAME ...]

Each pair takes one core, and its result is saved as soon as it is known: in conf/scores.csv, which `rlx list`
reads, and in docs/scores.md. The runs stay under outputs/, for `rlx compare`.
"""

import argparse
import csv
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from filelock import FileLock

import rlx
from rlx.core.machine import usable_cores

ROOT = Path(__file__).parent.parent
RESULTS, PAGE = ROOT / "conf/scores.csv", ROOT / "docs/scores.md"
FIRST_SEED = 20  # No default was tuned on these.

PLANNERS = ("value_iteration", "policy_iteration")
TABLES = ("monte_carlo", "sarsa", "expected_sarsa", "q_learning", "double_q_learning", "cross_entropy")
DEEP_Q = ("naive_dqn", "dqn", "double_dqn", "dueling_dqn", "bootstrapped_dqn", "c51", "qr_dqn", "rainbow", "fast_dqn")
ON_POLICY = ("deep_sarsa", "deep_cross_entropy", "reinforce", "reinforce_baseline", "actor_critic", "a2c", "ppo")
CONTINUOUS = ("ddpg", "td3", "sac")
MUJOCO = ("ppo", "td3", "sac")
TEAMS = ("decentralized_ac", "centralized_ac", "ctde_ac", "ippo", "mappo")


@dataclass(frozen=True)
class Task:
    table: str
    threshold: float  # A pair learns if its median seed reaches this.
    algorithms: tuple[str, ...]
    seeds: int = 5
    episodes: int = 100  # Of the final evaluation.
    published: tuple[float | None, ...] = (None, None, None)  # As in `PUBLISHED`.


PUBLISHED = ("RL Zoo's DQN", "RL Zoo's PPO", "CleanRL's DQN")
TASKS = {
    "gridworld": Task("finite", -2.1, ("policy_evaluation", *PLANNERS, *TABLES), episodes=1_000),
    "frozen_lake": Task("finite", 0.7, (*PLANNERS, *TABLES), episodes=1_000),
    "cliff_walking": Task("finite", -17, (*PLANNERS, *TABLES)),
    "taxi": Task("finite", 7, (*PLANNERS, *TABLES), episodes=1_000),
    "blackjack": Task("finite", -0.08, ("monte_carlo", "sarsa", "q_learning"), seeds=3, episodes=5_000),
    "deep_sea": Task("finite", 0.98, (*PLANNERS, "q_learning", "dqn", "bootstrapped_dqn")),
    "cartpole": Task(
        "control", 475, (*TABLES, *DEEP_Q, *ON_POLICY, "behavior_cloning"), 10, published=(500, 500, 488.7)
    ),
    "acrobot": Task("control", -100, (*DEEP_Q, *ON_POLICY), published=(-76.6, -73.5, -91.5)),
    "mountain_car": Task("control", -120, ("q_learning", *DEEP_Q[1:]), published=(-100.8, -110.4, -195)),
    "lunar_lander": Task("control", 200, (*DEEP_Q[1:], "a2c", "ppo"), seeds=3, published=(154, 242, None)),
    "pendulum": Task("control", -200, ("reinforce_baseline", "a2c", "ppo", *CONTINUOUS), seeds=10),
    "pong": Task(
        "control",
        18,
        ("dqn", "double_dqn", "dueling_dqn", "rainbow", "fast_dqn"),
        seeds=1,
        episodes=10,
        published=(20.6, 21, 20.3),
    ),
    "hopper": Task("mujoco", 1_600, MUJOCO, seeds=3, episodes=10),
    "half_cheetah": Task("mujoco", 4_000, MUJOCO, seeds=3, episodes=10),
    "walker": Task("mujoco", 1_600, MUJOCO, seeds=3, episodes=10),
    "ant": Task("mujoco", 1_600, MUJOCO, seeds=3, episodes=10),
    "tic_tac_toe": Task("games", 0.8, ("alphazero",), seeds=3, episodes=200),
    "go": Task("games", 0.5, ("alphago",), seeds=1),
    "high_card": Task("teams", 6, TEAMS, episodes=1_000),
    "coordination": Task("teams", 19, TEAMS),
    "simple_spread": Task("teams", -22, ("ippo", "mappo"), seeds=3),
}
PAIRS = [(env, algo) for env, task in TASKS.items() for algo in task.algorithms]


def final_returns(env: str, algo: str) -> list[float]:
    task = TASKS[env]
    settings = [f"env={env}", "eval.every=0", f"eval.episodes={task.episodes}", "device=cpu", "threads=1"]
    with tempfile.TemporaryDirectory() as folder:
        if algo == "behavior_cloning":
            teacher = rlx.train("algo=ppo", "seed=100", *settings, f"run_dir={folder}/teacher", quiet=True).path
            command = [sys.executable, "-m", "rlx", "record", teacher, "episodes=50", "--out", f"{folder}/play"]
            subprocess.run(command, check=True, capture_output=True)
            settings.append(f"algo.dataset={folder}/play")
        result = rlx.train(f"algo={algo}", f"seed={FIRST_SEED}", f"seeds={task.seeds}", *settings, quiet=True)
    return [result.returns.get(summary["seed"], -float("inf")) for summary in result.summaries]


def read_results() -> dict[tuple[str, str], list[float]]:
    with RESULTS.open(newline="") as file:
        return {(row["env"], row["algo"]): list(map(float, row["returns"].split())) for row in csv.DictReader(file)}


def learns(env: str, returns: list[float]) -> bool:
    return median(returns) >= TASKS[env].threshold


def results_file(results: dict[tuple[str, str], list[float]]) -> str:
    lines = [
        f"{env},{algo},{str(learns(env, results[env, algo])).lower()},{' '.join(map(str, results[env, algo]))}\n"
        for env, algo in PAIRS
        if (env, algo) in results
    ]
    return "env,algo,learns,returns\n" + "".join(lines)


def page(results: dict[tuple[str, str], list[float]]) -> str:
    """The page as it is, with the table under each marker made anew."""
    marked = r"(<!-- scores: (\w+) -->\n)(?:\|.*\n)*"
    return re.sub(marked, lambda found: found[1] + _table(found[2], results), PAGE.read_text())


def _table(name: str, results: dict[tuple[str, str], list[float]]) -> str:
    tasks = {env: task for env, task in TASKS.items() if task.table == name}

    def cell(env: str, algo: str) -> str:
        if not (returns := results.get((env, algo))):
            return "not run" if (env, algo) in PAIRS else ""
        reached = f" ({sum(x >= tasks[env].threshold for x in returns)}/{len(returns)})"
        return _number(median(returns)) + reached + " ✗" * (not learns(env, returns))

    rows = [["`algo=`", *(f"`{env}`" for env in tasks)], ["---", *["---:"] * len(tasks)]]
    rows.append(["Threshold", *(_number(task.threshold) for task in tasks.values())])
    for place, source in enumerate(PUBLISHED):
        if any(figures := [_number(task.published[place]) for task in tasks.values()]):
            rows.append([source, *figures])
    for algo in dict.fromkeys(algo for task in tasks.values() for algo in task.algorithms):
        rows.append([f"`{algo}`", *(cell(env, algo) for env in tasks)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _number(value: float | None) -> str:
    return "" if value is None else format(value, ".0f" if abs(value) >= 100 else ".3g").replace("-", "−")


def save(new: dict[tuple[str, str], list[float]]) -> None:
    with FileLock(ROOT / "outputs/scores.lock"):  # Several of these commands may run at once.
        results = read_results() | {pair: [round(x, 3) for x in returns] for pair, returns in new.items()}
        RESULTS.write_text(results_file(results))
        PAGE.write_text(page(results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--env", nargs="+", choices=TASKS, metavar="NAME")
    parser.add_argument("--algo", nargs="+", choices={algo for _, algo in PAIRS}, metavar="NAME")
    arguments = parser.parse_args()
    envs, algos = arguments.env or TASKS, arguments.algo
    chosen = [(env, algo) for env, algo in PAIRS if env in envs and (not algos or algo in algos)]
    if not chosen:
        parser.error("the table has no such pair")
    with ProcessPoolExecutor(usable_cores()) as pool:
        pairs = {pool.submit(final_returns, *pair): pair for pair in chosen}
        for done in as_completed(pairs):
            if error := done.exception():
                print(*pairs[done], f"failed: {error}", file=sys.stderr)
                continue
            save({pairs[done]: (returns := done.result())})
            print(*pairs[done], *(f"{x:.4g}" for x in returns), flush=True)
    if any(done.exception() for done in pairs):
        sys.exit(1)


if __name__ == "__main__":
    main()
