"""Learning tables from experience, in compiled code and beside stepped environments."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rlx

from helpers import BRIEF, assert_same_run, extended, latest, parts_of, probe, train, values

STEADY = ("algo.lr_schedule.end=1", "algo.gamma=0.5")
TD_METHODS = ["sarsa", "expected_sarsa", "q_learning", "double_q_learning"]


def learned(*overrides):
    return [value for value, _ in values(train(*overrides, base=["device=cpu"]).path).values()]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (("algo=q_learning",), [4, 2 + 0.5, 8]),
        (("algo=sarsa", "algo.n_step=2"), [4 + 4, 2 + 2, 8]),
        (("algo=monte_carlo", "algo.visit=first"), [4, 6, 8]),
        (("algo=monte_carlo", "algo.visit=every", "algo.lr=null"), [(4 + 8) / 2, 6, 8]),
    ],
)
def test_one_episode_by_hand(overrides, expected):
    assert learned(*probe("Corridor"), *STEADY, "algo.lr=1", "steps=4", *overrides)[:3] == expected


@pytest.mark.parametrize(
    "overrides",
    [
        *((f"algo={algo}",) for algo in TD_METHODS),
        ("algo=sarsa", "algo.n_step=3", "env.num_envs=3"),
        ("algo=q_learning", "algo.n_step=2", "replay=uniform"),
    ],
)
def test_a_time_limit_is_not_death(overrides):
    assert learned(*probe("Loop"), "algo.gamma=0.9", "algo.lr=0.5", "steps=1500", *overrides) == [
        pytest.approx(10, 0.01)
    ]


@pytest.mark.parametrize("envs", [1, 4])
@pytest.mark.parametrize(("algo", "expected"), [("q_learning", -1), ("expected_sarsa", -5.5), ("sarsa", -5.5)])
def test_only_q_learning_ignores_its_own_exploration(algo, expected, envs):
    edge = "{go: {to: z, reward: -1}, fall: {to: z, reward: -10}}"
    Path("edge.yaml").write_text("{start: a, terminal: z, transitions: {a: {go: {to: b}}, b: " + edge + "}}")
    random_play = ("algo.epsilon.end=1", "algo.gamma=1", "algo.lr=null", f"env.num_envs={envs}", "steps=4000")
    assert learned(f"algo={algo}", "env=mdp", "env.file=edge.yaml", *random_play)[0] == pytest.approx(expected, abs=0.3)


def test_ties_break_at_random():
    greedy = ("algo.epsilon.start=0", "algo.epsilon.end=0", "seeds=2000", "episodes=1")
    algorithm = parts_of("algo=q_learning", "env=maximization_bias", *greedy).algorithm
    algorithm.iterate(1)
    assert algorithm.report()["train/first_action_mistakes"].mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("algo", ["q_learning", "double_q_learning", "expected_sarsa"])
def test_taxi_is_learned_in_compiled_code_to_its_best_score(algo):
    assert parts_of(f"algo={algo}", "env=taxi").algorithm.collector is None
    assert latest(f"algo={algo}", "env=taxi", "eval.every=0", "eval.episodes=300")["eval/return"] > 7.5


def test_q_learning_reaches_the_exact_values():
    assert latest("algo=q_learning", "env=gridworld", "eval.every=0")["value/q_error"] < 1e-6


@pytest.mark.parametrize(
    "overrides",
    [
        ("algo=monte_carlo", "env=blackjack", "env.num_envs=4"),
        pytest.param(("algo=sarsa", "env=cartpole", "algo.n_step=3", "env.num_envs=4"), marks=pytest.mark.slow),
        pytest.param(
            ("algo=cross_entropy", "env=cartpole", "env.num_envs=2", "algo.batch_size=5"), marks=pytest.mark.slow
        ),
        ("algo=double_q_learning", "env=mountain_car", "replay=uniform", "env.num_envs=4"),
    ],
)
def test_a_stepped_environment_resumes_exactly_and_exports(overrides, cli):
    stopped = extended(*overrides, "seeds=2", first=320, then=640, base=BRIEF)
    assert_same_run(train(*overrides, "seeds=2", base=BRIEF).path, stopped, seeds=2)
    assert cli("export", stopped)[0] == 0


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("algo=q_learning env=acrobot", "network.bins"),
        ("algo=sarsa env=taxi replay=uniform", "replay=uniform has no meaning"),
        ("algo=sarsa env=taxi algo.double=true", "algo.double=true has no meaning"),
        ("algo=q_learning env=taxi network=mlp", "keeps a table"),
        ("algo=dqn env=taxi network=table", "trains a network"),
        ("algo=q_learning env=acrobot network.bins=1000", "bins"),
    ],
)
def test_what_a_table_cannot_do_is_refused(overrides, words):
    with pytest.raises(rlx.UsageError, match=words):
        parts_of(*overrides.split())


def study(cli, name, tag):
    """Each job's mean curve, by the job's settings."""
    status, output = cli("train", f"experiment={name}", "run_dir=study")
    assert status == 0, output
    assert list(Path("outputs").rglob("overview.png"))
    curves = {}
    for file in Path("study").glob("*/seeds/metrics.csv"):
        with file.open() as lines:
            means = [float(row["value"]) for row in csv.DictReader(lines) if row["tag"] == tag]
        curves[file.parts[1].partition("=")[2]] = np.array(means)
    return curves


@pytest.mark.slow
def test_the_cliff_walking_study(cli):
    returns = study(cli, "cliff_walking", "train/return")
    assert returns["q_learning"][-200:].mean() == pytest.approx(-50, abs=3)
    assert returns["sarsa"][-200:].mean() == pytest.approx(-25, abs=3)
    with next(Path("outputs").rglob("summary.csv")).open() as file:
        assert float(next(csv.DictReader(file))["return"]) == -13


@pytest.mark.slow
def test_the_maximization_bias_study(cli):
    left = study(cli, "maximization_bias", "train/first_action_mistakes")
    assert left["q_learning"][19] == pytest.approx(0.94, abs=0.02)
    assert left["q_learning"][299] == pytest.approx(0.13, abs=0.02)
    assert left["double_q_learning"][299] == pytest.approx(0.07, abs=0.015)


@pytest.mark.slow
def test_the_random_walk_study(cli):
    errors = study(cli, "random_walk", "value/error")
    for lr in (0.03, 0.05, 0.1):
        td, monte_carlo = (errors[f"{algo},algo.lr={lr}"] for algo in ("sarsa", "monte_carlo"))
        assert len(td) == 100
        assert td[-1] < monte_carlo[-1]
    assert errors["sarsa,algo.lr=0.05"][-1] < 0.05


def test_cached_code_follows_a_change_in_a_file_that_it_calls():
    Path("outer.py").write_text("from inner import *\n@compiled\ndef outer(): return inner()\nprint(outer())")

    def run(answer):
        Path("inner.py").write_text(f"from rlx.core.compiled import compiled\n@compiled\ndef inner(): return {answer}")
        os.utime("inner.py", (answer, answer))
        return int(subprocess.check_output([sys.executable, "outer.py"]))

    assert [run(1), run(20)] == [1, 20]
