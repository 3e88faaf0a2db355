"""The table of scores, and that the default settings still reach it."""

from itertools import pairwise
from statistics import median

import pytest

import rlx

import scores
from helpers import ALGORITHMS

RESULTS = scores.read_results()
LEARNED = [pair for pair, returns in RESULTS.items() if scores.learns(pair[0], returns)]
# What some pairs must reach beyond the table's threshold.
CARTPOLE_SEEDS = {
    **{"dqn": 9, "double_dqn": 9, "c51": 8, "qr_dqn": 8, "rainbow": 8, "behavior_cloning": 9},
    **{"ppo": 10, "a2c": 9, "reinforce_baseline": 9, "deep_cross_entropy": 9},
    **{"reinforce": 7, "actor_critic": 7, "deep_sarsa": 7},
}
MEDIANS = {
    ("acrobot", "dqn"): -90,
    ("acrobot", "ppo"): -85,
    ("lunar_lander", "ppo"): 240,
    ("simple_spread", "mappo"): -17,
}


def test_the_page_and_the_list_agree_with_the_results(cli):
    assert scores.RESULTS.read_text() == scores.results_file(RESULTS)
    assert scores.PAGE.read_text() == scores.page(RESULTS)
    lines = cli("list", "algo")[1].splitlines()
    listed = [
        (env, above.split()[0])
        for above, line in pairwise(lines)
        if "Learns:" in line
        for env in line.replace(",", "").split()[1:]
    ]
    assert sorted(listed) == sorted(LEARNED)


def test_every_algorithm_learns_somewhere():
    assert {algo for _, algo in LEARNED} == set(ALGORITHMS)


@pytest.mark.slow
@pytest.mark.parametrize(("env", "algo"), LEARNED)
def test_a_listed_pair_learns(env, algo):
    returns, threshold = scores.final_returns(env, algo), scores.TASKS[env].threshold
    least = {"cartpole": CARTPOLE_SEEDS, "deep_sea": {"bootstrapped_dqn": 4}}.get(env, {}).get(algo, 0)
    assert median(returns) >= MEDIANS.get((env, algo), threshold)
    assert sum(score >= threshold for score in returns) >= least


@pytest.mark.slow
def test_dithering_never_solves_deep_sea():
    assert max(rlx.train("algo=dqn", "env=deep_sea", "seeds=5", "episodes=10000", quiet=True).returns.values()) < 0.98


@pytest.mark.slow
def test_fast_dqn_reaches_18_on_pong():
    assert rlx.train("algo=fast_dqn", "env=pong", "stop_at_return=18", "device=cpu", quiet=True).objective >= 18


@pytest.mark.slow
def test_a_recorded_expert_shortens_training(cli):
    assert cli("train", "algo=ppo", "seed=100", "run_dir=teacher")[0] == 0
    assert cli("record", "teacher", "episodes=50", "--out", "expert")[0] == 0

    def steps_needed(*overrides):
        result = rlx.train("algo=dqn", "seeds=10", "stop_at_return=475", "eval.every=2000", *overrides, quiet=True)
        return median(seed["reached"]["step"] if seed["reached"] else seed["steps"] for seed in result.summaries)

    assert steps_needed("algo.dataset=expert") < steps_needed() / 2


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["decentralized_ac", "centralized_ac", "ctde_ac"])
def test_the_actor_critics_learn_simple_spread(algo):
    result = rlx.train(f"algo={algo}", "env=simple_spread", "seeds=3", "eval.every=0", "device=cpu", quiet=True)
    assert median(result.returns.values()) > -22
