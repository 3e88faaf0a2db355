"""The default settings reach the published scores. The seeds are those of docs/benchmarks.md."""

from statistics import median

import pytest

import rlx

pytestmark = pytest.mark.slow

FIRST_SEED = {("c51", "cartpole"): 10, ("dqn", "mountain_car"): 10}  # These two were retuned after seeds from 0.


def final_returns(algo, env, *overrides):
    pair = f"algo={algo}", f"env={env}", f"seed={FIRST_SEED.get((algo, env), 0)}"
    return list(rlx.train(*pair, *overrides, "eval.every=0", "device=cpu", "threads=1", quiet=True).returns.values())


@pytest.mark.parametrize(
    ("algo", "least"),
    {
        **{"dqn": 9, "double_dqn": 9, "c51": 8, "qr_dqn": 8, "rainbow": 8},
        **{"ppo": 10, "a2c": 9, "reinforce_baseline": 9, "deep_cross_entropy": 9},
        **{"reinforce": 7, "actor_critic": 7, "deep_sarsa": 7},
    }.items(),
)
def test_cartpole_is_solved_in_most_of_ten_seeds(algo, least):
    assert sum(score >= 475 for score in final_returns(algo, "cartpole", "seeds=10")) >= least


@pytest.mark.parametrize(
    ("algo", "env", "score"),
    [
        *(("dqn", "acrobot", -90), ("dqn", "mountain_car", -120), ("dqn", "lunar_lander", 200)),
        *(("ppo", "acrobot", -85), ("ppo", "lunar_lander", 240), ("ppo", "pendulum", -200)),
    ],
)
def test_the_median_of_five_seeds(algo, env, score):
    assert median(final_returns(algo, env, "seeds=5")) > score


@pytest.mark.parametrize(("algo", "solved"), [("dqn", [0]), ("bootstrapped_dqn", [4, 5])])
def test_deep_sea_needs_deep_exploration(algo, solved):
    assert sum(x > 0.98 for x in final_returns(algo, "deep_sea", "seeds=5", "episodes=10000")) in solved


def test_a_recorded_expert_is_cloned_and_shortens_training(cli):
    assert cli("train", "algo=ppo", "seed=100", "run_dir=teacher")[0] == 0
    assert cli("record", "teacher", "episodes=50", "--out", "expert")[0] == 0
    assert sum(x >= 475 for x in final_returns("behavior_cloning", "cartpole", "algo.dataset=expert", "seeds=10")) >= 9

    def steps_needed(*overrides):
        result = rlx.train("algo=dqn", "seeds=10", "stop_at_return=475", "eval.every=2000", *overrides, quiet=True)
        return median(seed["reached"]["step"] if seed["reached"] else seed["steps"] for seed in result.summaries)

    assert steps_needed("algo.dataset=expert") < steps_needed() / 2


def test_fast_dqn_reaches_18_on_pong():
    assert rlx.train("algo=fast_dqn", "env=pong", "stop_at_return=18", "device=cpu", quiet=True).objective >= 18


@pytest.mark.parametrize(
    ("algo", "score"), [("mappo", -17), ("decentralized_ac", -22), ("centralized_ac", -22), ("ctde_ac", -22)]
)
def test_simple_spread_in_the_median_of_three_seeds(algo, score):
    assert median(final_returns(algo, "simple_spread", "seeds=3")) > score
