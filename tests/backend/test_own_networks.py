"""However a network is written, it learns as in eager torch, each seed is on its own, and what is saved is it."""

import numpy as np
import pytest
import torch

import rlx

from helpers import QUICK, QUICK_ON_POLICY, advanced, assert_same_run, extended, parts_of, stack_of, train, weights

TRACED = ("Plain", "RunningScale", "TightMaxNorm", "RandomFeatures", "Dropping", "Spectral", "Recurrent", "Attending")
TRACED += ("Remembers",)
EAGER = {
    "WarmUp": "it changes WarmUp.calls",
    "Branches": "reads a tensor's value (own_networks.py, line",
    "NumPyFeatures": "NumPyFeatures.mixing differs between the seeds",
    "Closure": "does not give what eager torch does",
    "CentresOnFirstBatch": "it changes CentresOnFirstBatch.centre",
    "Jitters": "draws random numbers outside torch",
}
PPO = (*QUICK_ON_POLICY, "algo=ppo", "algo.epochs=2", "algo.batch_size=48", "algo.normalise_observations=false")
DQN = (*QUICK, "algo=double_dqn", "algo.target=average", "algo.train_every=24", "algo.batch_size=8")
DQN += ("algo.adam_eps=1e-3",)


def own(name):
    return "network=custom", f"network._target_=own_networks:{name}", "steps=288", "eval.every=144", "log.every=48"


@pytest.mark.parametrize(
    ("name", "base"),
    [
        pytest.param(name, base, id=f"{name}-{algo}", marks=() if name in quick else pytest.mark.slow)
        for name in (*TRACED, *EAGER)
        for algo, base, quick in [
            ("ppo", PPO, ("RunningScale", "RandomFeatures", "Branches", "Remembers", "Closure")),
            ("dqn", DQN, ("TightMaxNorm", "Dropping", "WarmUp", "NumPyFeatures")),
        ]
    ],
)
def test_it_resumes_to_the_result_of_eager_torch_and_a_seed_is_as_it_would_be_alone(name, base):
    eager = train(*own(name), "compile=eager", "seeds=2", base=base).path
    fast = extended(*own(name), "compile=false", "seeds=2", first=144, then=288, base=base)
    lines = [line for line in (fast / "train.log").read_text().splitlines() if "eager torch," in line]
    assert [EAGER[name] in line for line in lines] == ([True, True] if name in EAGER else [])  # One for each start.
    alone = train(*own(name), "compile=false", "seed=1", base=base).path
    for run in (fast, alone):
        np.testing.assert_allclose(
            weights(run, 1), weights(eager, 1), atol=1e-5 if name in ("Attending", "Remembers") else 1e-7
        )


@pytest.mark.parametrize("name", ["RunningScale", "TightMaxNorm", "RandomFeatures", "WarmUp", "CentresOnFirstBatch"])
def test_the_saved_policy_is_the_one_that_was_trained(name):
    settings = (*PPO, *own(name), "seeds=2")
    observations = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
    _, live = advanced(parts_of(*settings).algorithm, 288).act(np.tile(observations, (2, 1)), None)
    _, loaded = rlx.load_policy(train(*settings, base=()).path, seed=1).parts.algorithm.act(observations, None)
    np.testing.assert_allclose(loaded, live[6:], atol=1e-6)


@pytest.mark.parametrize("name", ["RunningScale", "Dropping", "WarmUp"])
def test_a_compiled_run_resumes_exactly(name):
    settings = (*own(name), "compile=true", "seeds=2")
    assert_same_run(train(*settings, base=DQN).path, extended(*settings, first=144, then=288, base=DQN), seeds=2)


def test_assigning_to_a_weights_data_keeps_it_learning():
    plain, bounded = (weights(train(*own(name), base=PPO).path) for name in ("Plain", "MaxNorm"))
    assert np.array_equal(plain, bounded)


def test_the_target_takes_a_networks_plain_attributes():
    algorithm = advanced(parts_of(*DQN, *own("WarmUp"), "seeds=2").algorithm, 200)
    assert [stack_of(algorithm, name).modules[1].features.torso.calls for name in ("online", "target")] == [6, 6]


def test_a_users_network_is_one_native_call():
    algorithm = advanced(parts_of(*DQN, *own("Plain"), "seeds=2", "compile=true").algorithm, 200)
    assert [trace.replay.is_native for trace in algorithm.backend.updates[0]._step.traces.values()] == [True]
    assert not torch.equal(*stack_of(algorithm).weights)
