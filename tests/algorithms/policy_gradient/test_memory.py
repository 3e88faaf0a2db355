import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch

import rlx
from rlx.backend.tape import map_tensors
from rlx.cli.main import main
from rlx.networks.sequences import Sequences

import teams
from helpers import (
    BRIEF,
    QUICK_ON_POLICY,
    QUICK_TEAM,
    advanced,
    assert_same_run,
    extended,
    parts_of,
    probe,
    rows,
    slow_but,
    stack_of,
    train,
    watch_batches,
)

SMALL = ("network.size=8", "network.hidden=[8]")
PPO, MAPPO = (*QUICK_ON_POLICY, "algo=ppo", "algo.epochs=2"), (*QUICK_TEAM, "algo=mappo", "algo.epochs=2")
CUT = ("algo.sequence_length=7", "algo.batch_size=40")


def own(name):
    return "network=custom", f"network._target_=memories:{name}"


def on_first_rollouts(*settings):
    """Its first network for seed 1, and that seed's batches from two rollouts on which nothing is learned."""
    algorithm = parts_of(*settings, "seeds=2", "algo.normalise_observations=false", "compile=eager").algorithm
    batches = watch_batches(algorithm)
    advanced(algorithm, 192)

    def of_seed(tree):
        if isinstance(tree, tuple):
            return tree._make(map(of_seed, tree))
        return None if tree is None else torch.as_tensor(tree[1])

    return stack_of(algorithm).modules[1], [map_tensors(torch.clone, of_seed(batch)) for batch in batches]


RATIO_CASES = [
    (*PPO, "network=lstm", *SMALL, "env=cartpole_no_velocity", "algo.batch_size=48"),
    (*MAPPO, "network=gru", *SMALL, "algo.batch_size=48"),
    (*PPO, "network=gru", *SMALL, "env=gym", "env.id=composites:Cockpit-v0", "algo.sequence_length=6"),
    (*PPO, *own("Elman"), "env=pendulum", "env.time_limit=9", "algo.shared_torso=true"),
    (
        *PPO,
        "network=gru",
        *SMALL,
        "env=gym",
        "env.id=composites:Spot-v0",
        "env.kwargs.flip=true",
        "algo.sequence_length=6",
    ),
]


@pytest.mark.parametrize("settings", RATIO_CASES)
def test_the_ratio_is_one_before_the_first_update(settings):
    network, batches = on_first_rollouts(*settings)
    assert any(batch.observation.first[len(batch.observation.state) :].any() for batch in batches)
    assert any(batch.observation.state.any() for batch in batches)
    for batch in batches:
        policy, _ = network(batch.observation, batch.action_mask)
        torch.testing.assert_close(policy.log_prob(batch.action), batch.log_prob, atol=1e-6, rtol=0)
    observation, state, first = batch.observation
    forgetful, _ = network(Sequences(observation, state, torch.ones_like(first)), batch.action_mask)
    assert not torch.allclose(forgetful.log_prob(batch.action), batch.log_prob, atol=1e-6, rtol=0)


def test_every_step_is_learned_from_once_where_the_sequences_are_unequal():
    algorithm = parts_of(
        *PPO, *own("Counter"), *probe("Endless"), *CUT, "algo.train_every=92", "algo.epochs=1"
    ).algorithm
    seen = []

    def note(batch, shares):
        start, length = batch.observation.state[0, :, 0], shares.shape[1] // batch.observation.state.shape[1]
        seen.extend((start + np.arange(length)[:, None]).ravel()[shares[0] > 0].tolist())

    algorithm.backend.updates[0]._step = note
    advanced(algorithm, 184)
    assert sorted(seen) == np.arange(46).repeat(4).tolist()


def test_the_state_goes_on_through_a_time_limit_for_its_bootstrap_and_then_starts_again():
    algorithm = parts_of(*PPO, *own("Counter"), *probe("Forever"), "algo.normalise_returns=false").algorithm
    critic = stack_of(algorithm).modules[0].critic
    critic.weight.data.fill_(1), critic.bias.data.zero_()
    table = advanced(algorithm, 44)._rollout.take()
    assert table["value"][:, 0, 0].tolist() == [1, 2, 3, 4, 5] * 2 + [1]
    assert table["last_value"][table["ended"]].tolist() == [6] * 8


def test_each_agent_has_a_state_of_its_own_which_stands_at_zero_while_it_is_away():
    algorithm = parts_of(*MAPPO, *own("Counter"), "env.id=teams:Leavers", "env.num_envs=1").algorithm
    states = [advanced(algorithm, steps)._state[0, 0].tolist() for steps in range(1, 8)]
    assert states == [[1, 1, 1], [2, 0, 2], [3, 0, 3], [4, 0, 0], [5, 0, 0], [6, 0, 0], [1, 1, 1]]


RUNS = [
    (*PPO, "network=lstm", *SMALL, *CUT, "env=cartpole_no_velocity"),
    (*MAPPO, "network=gru", *SMALL, *CUT),
    (*QUICK_ON_POLICY, "algo=a2c", *own("Elman"), "env=recall", "env.kwargs.delay=3"),
]


@pytest.mark.parametrize("settings", slow_but(RUNS[:1], RUNS))
def test_it_resumes_exactly_within_a_rollout_and_seeds_keep_apart(settings):
    run = train("seeds=2", base=settings).path
    assert_same_run(run, extended("seeds=2", first=320, then=640, base=settings), seeds=2)
    assert rows(run, 1) == rows(train("seed=1", base=settings).path, 1)


def test_the_exported_file_plays_the_episode_that_the_policy_does(tmp_path):
    run = train(base=(*PPO, "network=lstm", *SMALL, "env=pendulum", "steps=96")).path
    assert main(["export", str(run), "--out", str(tmp_path / "p.onnx")]) == 0
    session, policy = onnxruntime.InferenceSession(tmp_path / "p.onnx"), rlx.load_policy(run)
    env = gymnasium.make("Pendulum-v1")
    (observation, _), state, exported = env.reset(seed=0), None, np.zeros((1, 32), np.float32)
    for _ in range(30):
        action, state = policy(observation, state=state)
        found, _, exported = session.run(None, {"observation": observation[None], "state": exported})
        np.testing.assert_allclose(found[0], action, atol=1e-6)
        observation = env.step(action)[0]
    np.testing.assert_allclose(exported[0], state, atol=1e-5)
    assert abs(policy(observation, state=None)[0] - policy(observation, state=state)[0]) > 1e-5

    actions, states = policy(np.stack([observation] * 3), state=np.stack([state, 0 * state, state]))
    assert (actions.shape, states.shape) == ((3, 1), (3, 32))
    assert actions[0] == actions[2] != actions[1]
    with pytest.raises(rlx.UsageError, match="state=None at the start of each episode"):
        policy(observation)
    with pytest.raises(rlx.UsageError, match=r"shaped \(32,\)"):
        policy(observation, state=states)


@pytest.mark.slow
def test_each_agents_file_carries_its_own_state(tmp_path):
    run = train("env.kwargs.continuous=true", base=(*MAPPO, "network=gru", *SMALL, "steps=96")).path
    assert main(["export", str(run), "agent=coach", "--out", str(tmp_path / "p.onnx")]) == 0
    session, policy = onnxruntime.InferenceSession(tmp_path / "p.onnx"), rlx.load_policy(run)
    env = teams.Relay(continuous=True)
    (observations, _), state, exported = env.reset(seed=0), None, np.zeros((1, 8), np.float32)
    for _ in range(3):
        actions, state = policy(observations, state=state)
        found, _, exported = session.run(None, {"observation": observations["coach"][None], "state": exported})
        np.testing.assert_allclose(found[0], actions["coach"], atol=1e-6)
        observations = env.step(actions)[0]


@pytest.mark.parametrize("algo", ["dqn", "reinforce", "actor_critic"])
def test_an_algorithm_that_carries_no_state_is_refused(algo):
    with pytest.raises(rlx.UsageError, match=rf"algo={algo} cannot carry.*ppo, a2c, ippo or mappo.*env.frame_stack"):
        train(f"algo={algo}", "network=gru", base=BRIEF)


def test_a_state_must_be_one_tensor():
    with pytest.raises(rlx.UsageError, match=r"next_state is one tensor shaped \(batch, 4\)"):
        train(*own("Pair"), base=PPO)
    with pytest.raises(rlx.UsageError, match="it needs a `state_size`"):
        train(*own("NoSize"), base=PPO)


@pytest.mark.slow
@pytest.mark.parametrize("network", ["gru", "lstm"])
@pytest.mark.parametrize(("env", "threshold"), [("cartpole_no_velocity", 475), ("recall", 0.95)])
def test_nine_seeds_in_ten_learn_what_needs_memory(network, env, threshold):
    result = train("algo=ppo", f"network={network}", f"env={env}", "seed=20", "seeds=10", base=["eval.every=0"])
    assert sum(score >= threshold for score in result.returns.values()) >= 9


@pytest.mark.slow
def test_without_memory_recall_is_a_guess():
    result = train("algo=ppo", "env=recall", "seeds=3", base=["eval.every=0", "eval.episodes=400"])
    assert all(0.18 < score < 0.32 for score in result.returns.values())
