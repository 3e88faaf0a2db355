from pathlib import Path

import numpy as np
import pytest

from rlx.evaluation.episodes import DEFAULT_CAP

from helpers import QUICK, parts_of, probe, rows


def evaluate(value_of, *overrides, action_of=lambda observation: np.zeros(len(observation), int)):
    evaluator = parts_of("eval.episodes=3", *overrides).evaluator
    evaluation = evaluator(lambda observation, action_mask: (action_of(observation), value_of(observation)), [0], 1)
    return {tag: values[0] for tag, values in evaluation.metrics().items()}


def balance(observation):
    return (observation @ [0.1, 0.5, 10, 2] > 0).astype(int)


@pytest.mark.parametrize("claim", [100, 150, 0])
def test_a_time_limit_does_not_show_as_bias(claim):
    """A perfect CartPole agent is worth 100. Its returns up to the limit average 80.33."""
    metrics = evaluate(lambda observation: np.full(len(observation), claim), "algo.gamma=0.99", action_of=balance)
    assert metrics["eval/return"] == metrics["eval/episode_length"] == 500
    assert metrics["value/predicted"] == claim
    assert metrics["value/overestimation"] == pytest.approx(claim - 100, rel=0.01, abs=1e-6)


@pytest.mark.parametrize("bias", [0, 2])
def test_the_gap_on_a_task_that_terminates(bias):
    overrides = (*probe("Countdown"), "env.kwargs.length=3", "algo.gamma=0.5")
    metrics = evaluate(lambda left: 2 * (1 - 0.5 ** left[:, 0]) + bias, *overrides)
    assert metrics["value/realised"] == pytest.approx((1.75 + 1.5 + 1) / 3)
    assert metrics["value/overestimation"] == pytest.approx(bias, abs=1e-6)


@pytest.mark.parametrize("name", ["Forever", "CutsItself", "BreaksPastLimit"])
def test_exact_values_show_no_gap_however_the_episode_is_cut(name):
    metrics = evaluate(lambda observation: np.full(len(observation), 10.0), *probe(name), "algo.gamma=0.9")
    assert metrics["eval/return"] == 5
    assert metrics["value/overestimation"] == pytest.approx(0, abs=1e-6)


def test_an_endless_episode_stops_at_the_cap_and_says_so(cli):
    status, output = cli("train", *QUICK, *probe("Endless"), "eval.max_steps=null", "eval.every=0", "run_dir=run")
    assert status == 0
    for text in (output, Path("run/train.log").read_text()):
        assert f"2 evaluation episode(s) were stopped at the cap of {DEFAULT_CAP:,} steps" in text


def test_every_episode_is_played_and_each_is_different():
    evaluator = parts_of("eval.episodes=60").evaluator
    starts = []

    def policy(observation, action_mask):
        starts.extend(map(tuple, observation[np.abs(observation).max(axis=1) < 0.05][:, :1]))
        return np.zeros(len(observation), int), np.zeros(len(observation))

    assert evaluator(policy, [0, 1], 1).returns.shape == (2, 60)
    assert len(set(starts)) >= 120


@pytest.mark.parametrize("gamma", [0.5, 0.99, 0.9999])
@pytest.mark.parametrize("name", ["Forever", "CutsItself", "BreaksPastLimit", "Endless"])
def test_values_that_are_all_too_high_show_that_gap_whoever_cuts_the_episode(name, gamma):
    truth, overrides = 1 / (1 - gamma), (*probe(name), f"algo.gamma={gamma}", "eval.max_steps=20")
    metrics = evaluate(lambda observation: np.full(len(observation), truth + 10), *overrides)
    assert (metrics["value/overestimation"], metrics["value/realised"]) == pytest.approx((10, truth), rel=1e-4)


def test_where_nothing_is_known_no_gap_is_logged_and_the_run_says_why(cli):
    status, output = cli("train", *QUICK, *probe("CutsItself"), "algo.gamma=1", "run_dir=run")
    assert (status, output.count("No realised value")) == (0, 1)
    assert {tag for _, tag, _ in rows("run") if tag.startswith("value/")} == {"value/predicted"}
    assert "No realised value" in cli("eval", "run", "video=false")[1]
