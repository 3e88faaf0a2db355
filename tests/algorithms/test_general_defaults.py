"""What `env=gym` learns with nothing tuned, and that each of DQN's switches learns by itself."""

from statistics import median

import pytest
from rescaled import rescaled

import rlx

pytestmark = pytest.mark.slow

THRESHOLDS = {"CartPole-v1": 475, "Acrobot-v1": -100, "LunarLander-v3": 200, "FrozenLake-v1": 0.65}


def final_returns(*overrides, seeds=5, episodes=100):
    fixed = ("seed=20", f"seeds={seeds}", "eval.every=0", f"eval.episodes={episodes}", "device=cpu", "threads=1")
    result = rlx.train(*overrides, *fixed, quiet=True)
    assert all(summary["steps"] <= 500_000 for summary in result.summaries)
    return list(result.returns.values())


@pytest.mark.parametrize("algo", ["dqn", "ppo"])
@pytest.mark.parametrize("env", THRESHOLDS)
def test_the_general_defaults_reach_the_threshold(algo, env):
    if env.startswith("Lunar"):
        pytest.importorskip("Box2D")
    episodes = 1_000 if env.startswith("Frozen") else 100
    assert median(final_returns(f"algo={algo}", "env=gym", f"env.id={env}", episodes=episodes)) >= THRESHOLDS[env]


@pytest.mark.parametrize("algo", ["algo=dqn", "algo=ppo steps=100_000"])
@pytest.mark.parametrize(("observations", "rewards"), [(100, 0.01), (0.01, 100)])
def test_they_learn_in_other_units(algo, observations, rewards):
    returns = final_returns(*algo.split(), *rescaled(observations=observations, rewards=rewards), seeds=3, episodes=20)
    assert median(returns) >= 475 * rewards


@pytest.mark.parametrize("switch", ["loss=huber", "target=average", "n_step=3", "dueling=max", "dueling=uncentred"])
def test_a_switch_of_dqn_alone_learns_cartpole(switch):
    returns = final_returns("algo=dqn", "env=cartpole", f"algo.{switch}", seeds=10, episodes=20)
    assert sum(score >= 475 for score in returns) >= 9
