"""The schedules follow the budget that a run starts with."""

import pytest
import yaml

import rlx

from helpers import BRIEF, QUICK, QUICK_ALPHAGO, ROOT, config_of, curve, train

SCHEDULED = ["algo=dqn", "algo=rainbow env=acrobot", "algo=naive_dqn", "algo=ppo", "algo=q_learning env=taxi"]
SCHEDULED += ["algo=mappo env=simple_spread", "algo=alphazero env=go", "algo=behavior_cloning"]


@pytest.mark.parametrize("overrides", SCHEDULED)
def test_the_rate_falls_over_the_budget_and_epsilon_never_outlasts_it(overrides):
    usual = config_of(*overrides.split())
    assert usual.algo["lr_schedule"]["steps"] == usual.steps
    for steps in (3_000, 30_000_000):
        config = config_of(*overrides.split(), f"steps={steps:e}")
        assert config.algo["lr_schedule"]["steps"] == config.replay.get("beta", {"steps": steps})["steps"] == steps
        if "epsilon" in usual.algo:
            assert config.algo["epsilon"]["steps"] == min(usual.algo["epsilon"]["steps"], steps)


def test_no_built_in_file_has_a_horizon_that_ignores_the_budget():
    files = [file for file in ROOT.glob("conf/*/**/*.yaml") if file.parent.name != "experiment"]
    sections = [(file, yaml.safe_load(file.read_text()).get("algo") or {}) for file in files]
    schedules = [(file, part) for file, algo in sections for part in algo.values() if isinstance(part, dict)]
    assert len(schedules) > 20
    assert [file for file, part in schedules if isinstance(part.get("steps"), int)] == []


@pytest.mark.parametrize("budget", ["minutes=1", "episodes=10"])
def test_other_budgets_move_no_horizon(budget):
    assert config_of(budget).algo == config_of().algo


def test_a_horizon_that_is_set_stands_and_show_prints_numbers(cli):
    shown = yaml.safe_load(cli("train", "steps=5e3", "algo.epsilon.steps=9000", "--show")[1])["algo"]
    assert (shown["epsilon"]["steps"], repr(shown["lr_schedule"]["steps"])) == (9000, "5000")


def test_after_pretraining_the_rate_still_has_the_budget_to_fall_over():
    algo = config_of("env=acrobot", "algo.dataset=expert", "steps=5000").algo
    assert algo["lr_schedule"]["steps"] - algo["head_start"] == 5000


@pytest.mark.parametrize("overrides", [("algo=dqn",), ("algo=a2c",), ("algo=sarsa", "env=taxi")])
def test_the_rate_is_logged(overrides):
    run = train(*overrides, "algo.lr=0.01", "algo.lr_schedule.end=0.2", base=BRIEF).path
    assert curve(run, "train/lr") == pytest.approx({160: 0.008, 320: 0.006, 480: 0.004, 640: 0.002})


def test_an_extension_keeps_the_horizons_and_says_so(cli):
    run = train("steps=320").path
    assert "algo.epsilon.steps=320, algo.lr_schedule.steps=320" in cli("resume", run, "steps=640")[1]
    rates = curve(run, "train/lr")
    assert rates[160] > rates[320] == rates[640]


def test_a_number_is_a_constant_schedule():
    assert set(curve(train("algo.epsilon=0.25").path, "train/epsilon").values()) == {0.25}


def test_a_tilde_turns_a_setting_off():
    assert [config_of(f"algo={algo}", "~algo.max_grad_norm").algo["max_grad_norm"] for algo in ("dqn", "ppo")] == [
        None
    ] * 2
    with pytest.raises(rlx.UsageError, match=r"algo\.lr=null is not allowed"):
        train(*QUICK, "~algo.lr")


def test_alphagos_budget_is_the_games_of_its_stages():
    assert config_of(*QUICK_ALPHAGO, "algo=alphago").steps == 64
    assert config_of(*QUICK_ALPHAGO, "algo=alphago", "algo.records.folder=games").steps == 48
    assert config_of("algo=alphago", "env=go", "steps=1e5").algo["value"]["games"] == 100_000 - 21_500
