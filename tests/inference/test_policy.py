import gymnasium
import gymnasium.utils.env_checker
import numpy as np
import pytest

import rlx

from helpers import QUICK_ON_POLICY, train


@pytest.mark.parametrize("name", ["composites:Cockpit-v0", "Taxi-v4"])
def test_a_batch_gets_the_actions_that_its_rows_get_alone(name):
    policy = rlx.load_policy(train("algo=ppo", "env=gym", f"env.id={name}", "steps=96", base=QUICK_ON_POLICY).path)
    envs = gymnasium.make_vec(name, 5, vectorization_mode="sync")
    observations, info = envs.reset(seed=0)
    masks = info.get("action_mask")
    actions = policy(observations, masks)
    assert envs.action_space.contains(actions)
    rows = gymnasium.vector.utils.iterate(envs.observation_space, observations)
    alone = [policy(row, None if masks is None else masks[index]) for index, row in enumerate(rows)]
    for together, single in zip(gymnasium.vector.utils.iterate(envs.action_space, actions), alone, strict=True):
        assert gymnasium.utils.env_checker.data_equivalence(*map(as_arrays, (together, single)))


def as_arrays(action):
    return {key: np.array(part) for key, part in action.items()} if isinstance(action, dict) else np.array(action)


def test_a_large_batch_keeps_its_order_and_samples_follow_the_distribution():
    policy = rlx.load_policy(train("algo=ppo", "steps=96", base=QUICK_ON_POLICY).path)
    observations = np.random.default_rng(0).normal(size=(1_100, 4))
    actions = policy(observations)
    assert actions[::50].tolist() == [policy(row) for row in observations[::50]]
    assert 0.4 < (policy(observations, sample=True) == actions).mean() < 0.7  # It has barely learned.
    with pytest.raises(rlx.UsageError, match=r"or a batch of them, not shape \(3, 5\)"):
        policy(np.zeros((3, 5)))


def test_a_policy_with_no_distribution_refuses_to_sample():
    with pytest.raises(rlx.UsageError, match="has none"):
        rlx.load_policy(train("steps=32").path)(np.zeros(4), sample=True)
