import csv
import json
import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import rlx
from rlx.config.catalog import Catalog
from rlx.config.compose import compose
from rlx.config.schema import flatten
from rlx.config.validate import check_config
from rlx.games.boards import Boards
from rlx.run.build import build
from rlx.run.storage.archive import StoredArray, read_archive

ROOT = Path(__file__).parent.parent
ALGORITHMS = list(Catalog().options("algo"))
BRIEF = ("steps=640", "log.every=160", "eval.every=320", "eval.episodes=2", "eval.max_steps=40", "device=cpu")
QUICK = (*BRIEF, "algo.learning_starts=64", "algo.train_every=8", "env.num_envs=4")
QUICK_CONTINUOUS = (*QUICK, "env=pendulum", "env.time_limit=30", "network.hidden=[16]", "algo.batch_size=16")
QUICK_ON_POLICY = (*BRIEF, "algo.train_every=96", "env.num_envs=4")
_BOARD = ("device=cpu", "eval.episodes=2", "env.opponent=random", "network.channels=4", "network.blocks=1")
_SEARCH = ("env.num_envs=4", "algo.batch_size=16", "algo.eval_simulations=2", "algo.play_simulations=4")
QUICK_ALPHAZERO = (
    *(*_BOARD, *_SEARCH, "env=tic_tac_toe", "log.every=40", "eval.every=80"),
    *("algo.simulations=4", "algo.learning_starts=8", "algo.train_every=8"),
)
QUICK_ALPHAGO = (
    *(*_BOARD, *_SEARCH, "env=go", "env.size=5", "log.every=16", "eval.every=32"),
    *(f"algo.{stage}.games=16" for stage in ("records", "cloning", "self_play", "value")),
    *("algo.records.simulations=4", "algo.cloning.positions=8", "algo.pool_every=8"),
)
QUICK_TEAM = (*BRIEF, "env=pettingzoo", "env.id=teams:Relay", "threads=1", "algo.train_every=96", "env.num_envs=4")
QUICK_ATARI = (*QUICK, "env.num_envs=2", "algo.train_every=32", "algo.batch_size=8", "network.hidden=[16]")


def slow_but(quick, cases):
    """The cases for a test with one parameter. Those not in `quick` repeat a code path, and run with `-m slow`."""
    assert all(case in cases for case in quick)
    return [pytest.param(case, marks=() if case in quick else pytest.mark.slow) for case in cases]


def probe(name):
    return "env=gym", f"env.id=probes:{name}-v0"


def habit(name, **kwargs):
    return "env=gym", f"env.id=habits:{name}-v0", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())


needs_gnu_go = pytest.mark.skipif(not shutil.which("gnugo", path=f"{os.environ['PATH']}:/usr/games"), reason="no gnugo")


def board_after(game, moves=""):
    board = Boards.new(game, [0])
    board.restart(np.array([2 * game.action_named(name) + ply % 2 for ply, name in enumerate(moves.split())]))
    return board


def lost_lines(game, player):
    """How many it loses of all the games that anyone could play against it, on either side; and of how many."""
    results = []
    for colour in (0, 1):
        lines = np.zeros((1, 0), np.int16)
        while len(lines):
            boards, (count, ply) = Boards.new(game, np.arange(len(lines))), lines.shape
            boards.replay(lines.ravel(), ply * np.arange(count), ply * np.arange(1, count + 1))
            results += boards[boards.is_over].results_for(colour).tolist()
            if not len(live := boards[~boards.is_over]):
                break
            rows, actions = (np.arange(len(live)), player(live)) if ply % 2 == colour else np.nonzero(live.legal())
            lines = np.column_stack([lines[live.rows[rows]], 2 * actions + ply % 2]).astype(np.int16)
    return results.count(-1), len(results)


def config_of(*overrides):
    return check_config(compose(overrides))


def horizons(*overrides):
    """Pins the schedules of this run, so that a shorter one that is extended equals it."""
    settings = flatten(config_of(*overrides).model_dump(include={"algo", "replay"}))
    return [
        f"{key}={value}" for key, value in settings.items() if key.endswith((".steps", "head_start", "value.games"))
    ]


@cache
def family_of(algo):
    return config_of(f"algo={algo}").algo["_target_"].rpartition(":")[2]


def algorithms_of(family):
    return [algo for algo in ALGORITHMS if family_of(algo) == family]


def parts_of(*overrides):
    parts = build(config_of("device=cpu", *overrides))
    parts.algorithm.__enter__()
    return parts


def stack_of(algorithm, name=None):
    """One of its networks for all seeds: by default, the first."""
    return algorithm.backend.stacks[name or next(iter(algorithm.backend.stacks))]


def watch_batches(algorithm):
    """From now on, its first update notes each batch instead of learning."""
    batches = []
    algorithm.backend.updates[0]._step = lambda batch, *others: batches.append(batch)
    return batches


def advanced(algorithm, steps):
    while algorithm.steps < steps:
        algorithm.iterate(steps)
    return algorithm


def train(*overrides, base=QUICK):
    return rlx.train(*base, *overrides, quiet=True)


def extended(*overrides, first, then, base=QUICK):
    """A run that ends at `first` steps and is resumed to `then`, with the horizons of a straight one."""
    run = train(*overrides, *horizons(*base, *overrides, f"steps={then}"), f"steps={first}", base=base).path
    return rlx.resume(run, f"steps={then}", quiet=True).path


def latest(*overrides):
    """The last value of each tag, for the first seed of a run that sets nothing else."""
    return train(*overrides, base=["device=cpu"]).summaries[0]["latest"]


def rows(run, seed=0):
    """A seed's logged rows, without the timings."""
    with Path(run, f"seed_{seed}", "metrics.csv").open() as file:
        found = [(int(row["step"]), row["tag"], float(row["value"])) for row in csv.DictReader(file)]
    return [row for row in found if not row[1].startswith("perf/")]


def curve(run, tag, seed=0):
    return {step: value for step, name, value in rows(run, seed) if name == tag}


def values(run, seed=0):
    """The columns of values.csv, by state."""
    with Path(run, f"seed_{seed}", "values.csv").open() as file:
        return {row["state"]: (float(row["value"]), row["action"]) for row in csv.DictReader(file)}


def summary(run, seed=0):
    return json.loads(Path(run, f"seed_{seed}", "summary.json").read_text())


def events(folder):
    files = sorted(Path(folder).glob("events.out.tfevents.*"))
    return [event for file in files for event in LegacyEventFileLoader(str(file)).Load()]


def event_curve(folder, tag):
    return [(e.step, value.simple_value) for e in events(folder) for value in e.summary.value if value.tag == tag]


def leaves(tree, path=""):
    if isinstance(tree, dict | list):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(item, f"{path}/{key}")
    else:
        yield path, tree.read().tobytes() if isinstance(tree, StoredArray) else tree


def final_state(run):
    """All that the algorithm saved: weights, optimizer, replay, priorities, streams and environments."""
    (file,) = Path(run, "checkpoints").iterdir()
    with read_archive(file, "checkpoint") as stored:
        return dict(leaves(stored["algorithm"]))


def weights(run, seed=0, which="last"):
    with read_archive(Path(run, f"seed_{seed}", f"policy_{which}.npz"), "policy") as stored:
        return np.concatenate([array.read().ravel() for array in stored["network"].values()])


def assert_same_run(one, other, seeds=1):
    state, other_state = final_state(one), final_state(other)
    differing = [key for key in state | other_state if state.get(key) != other_state.get(key)]
    assert not differing, differing
    for seed in range(seeds):
        assert rows(one, seed) == rows(other, seed)
        assert np.array_equal(weights(one, seed, "best"), weights(other, seed, "best"))
        expected = [(step, tag) for step, tag, _ in rows(one, seed)]
        tags = {tag for _, tag in expected}
        logged = [(e.step, value.tag) for e in events(Path(other, f"seed_{seed}")) for value in e.summary.value]
        assert sorted(entry for entry in logged if entry[1] in tags) == sorted(expected)


def start(*arguments, **options):
    command = [sys.executable, "-m", "rlx", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def finish(process):
    output, _ = process.communicate(timeout=240)
    return process.returncode, output


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)
