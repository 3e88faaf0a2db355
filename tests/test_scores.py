"""The default settings reach the published scores. The seeds are those of docs/benchmarks.md."""

from statistics import median

import pytest

import rlx

pytestmark = pytest.mark.slow


def final_returns(*overrides):
    return list(rlx.train(*overrides, "eval.every=0", "device=cpu", quiet=True).returns.values())


@pytest.mark.parametrize("algo", ["dqn", "double_dqn"])
def test_cartpole_is_solved_in_nine_seeds_of_ten(algo):
    assert sum(score >= 475 for score in final_returns(f"algo={algo}", "env=cartpole", "seeds=10")) >= 9


@pytest.mark.parametrize("algo", ["dqn", "double_dqn"])
@pytest.mark.parametrize(("env", "score"), [("acrobot", -90), ("mountain_car", -120), ("lunar_lander", 200)])
def test_the_median_of_five_seeds(algo, env, score):
    assert median(final_returns(f"algo={algo}", f"env={env}", "seeds=5")) > score
