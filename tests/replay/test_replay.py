from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlx.core.schedules import Schedule
from rlx.core.state import snapshot
from rlx.envs.collector import Step
from rlx.envs.observations import ObservationFormat
from rlx.replay.buffer import ReplaySpec
from rlx.replay.prioritized import ProportionalReplay, RankReplay
from rlx.replay.rank_tree import RankTree
from rlx.replay.sum_tree import SumTree
from rlx.replay.uniform import NoReplay, UniformReplay

from helpers import advanced, parts_of, probe, slow_but

HALF = Schedule(start=0.5, end=1, steps=100)


def spec(*, envs=1, seeds=1, n_step=1, batch_size=4, frames=False):
    space = spaces.Box(0, 255, (4, 1, 2), np.uint8) if frames else spaces.Box(0, np.inf, (1,))
    observations = ObservationFormat(space, frame_stack=frames)
    task = SimpleNamespace(observations=observations, num_envs=envs, has_action_masks=False, is_continuous=False)
    return ReplaySpec(task, range(seeds), batch_size, n_step, gamma=0.5)


def add_episode(replay, rewards, *, terminates, start=0):
    for time, reward in enumerate(rewards):
        at = np.array([[start + time]])
        ended = np.array([time == len(rewards) - 1])
        replay.add(
            Step(at, np.array([time == 0]), np.zeros(1), np.array([reward]), at + 1, None, ended & terminates, ended)
        )


def everything(replay):
    return replay.read(np.tile(np.arange(len(replay)), (len(replay.spec.seeds), 1)))


@pytest.mark.parametrize("earlier_steps", [0, 3, 18])
def test_n_step_windows_keep_their_tails_and_stay_in_their_episodes(earlier_steps):
    replay = UniformReplay(spec(n_step=3), capacity=10)
    add_episode(replay, [-7] * earlier_steps, terminates=False, start=50)
    add_episode(replay, [1] * 5, terminates=False)
    add_episode(replay, [100] * 5, terminates=True, start=10)
    batch = everything(replay)
    order = batch.observation[0, :, 0].argsort()
    assert batch.reward[0, order].tolist() == [1.75, 1.75, 1.75, 1.5, 1, 175, 175, 175, 150, 100]
    assert batch.discount[0, order].tolist() == [1 / 8, 1 / 8, 1 / 8, 1 / 4, 1 / 2, 1 / 8, 1 / 8, 0, 0, 0]
    assert batch.next_observation[0, order, 0].tolist() == [3, 4, 5, 5, 5, 13, 14, 15, 15, 15]


@given(
    envs=st.integers(1, 3),
    seeds=st.integers(1, 2),
    n_step=st.integers(1, 4),
    rows=st.integers(4, 9),
    frames=st.booleans(),
    ending=st.sampled_from([0.05, 0.3, 1.0]),
    seed=st.integers(0, 1000),
)
def test_replay_agrees_with_a_list_at_every_index(envs, seeds, n_step, rows, frames, ending, seed):
    random, copies = np.random.default_rng(seed), envs * seeds
    replay = UniformReplay(spec(envs=envs, seeds=seeds, n_step=n_step, frames=frames), capacity=rows * envs)

    def after(stacks):
        if not frames:
            return random.integers(255, size=(copies, 1))
        return np.concatenate([stacks[:, 1:], random.integers(1, 255, (copies, 1, 1, 2))], axis=1)

    empty = np.zeros((copies, 4, 1, 2), int)
    observation, first, history = after(empty), np.ones(copies, bool), []
    for time in range(4 * rows):
        # A terminal that does not end the episode is a lost life.
        terminal, ended = random.random((2, copies)) < ending
        action, reward = random.integers(9, size=(2, copies))
        history.append(step := Step(observation, first, action, reward, after(observation), None, terminal, ended))
        replay.add(step)
        observation, first = step.next_observation.copy(), ended
        observation[ended] = after(empty)[ended]

        batch = everything(replay)
        for start in range(max(0, time + 1 - rows), time + 1):
            for copy in range(copies):
                window = [history[start]]
                for following in history[start + 1 : start + n_step]:
                    if window[-1].terminal[copy] or following.first[copy]:
                        break
                    window.append(following)
                index = copy // envs, start % rows * envs + copy % envs
                assert np.array_equal(batch.observation[index], window[0].observation[copy])
                assert np.array_equal(batch.next_observation[index], window[-1].next_observation[copy])
                assert batch.action[index] == window[0].action[copy]
                assert batch.reward[index] == sum(0.5**i * step.reward[copy] for i, step in enumerate(window))
                assert batch.discount[index] == (0 if window[-1].terminal[copy] else 0.5 ** len(window))


@pytest.mark.parametrize("envs", [1, 3])
def test_a_reset_is_never_stored_and_no_step_is_missing(envs):
    algorithm = advanced(parts_of(*probe("Clock"), f"env.num_envs={envs}").algorithm, 120)
    batch = everything(algorithm.replay)
    before, after = batch.observation[0], batch.next_observation[0]
    assert len(before) == 120
    assert (after - before == [0, 1]).all()
    for copy in range(envs):
        for end, (episode, time) in zip(after[copy::envs], before[copy + envs :: envs], strict=False):
            assert (episode, time) in [tuple(end), (end[0] + 1, 0)]
    assert {0, 0.5} == set(np.where(batch.discount[0][after[:, 1] == 4] > 0, 0.5, 0))


@pytest.mark.parametrize("kind", slow_but(["rank"], ["uniform", "prioritized", "rank"]))
def test_an_atari_transition_takes_at_most_7200_bytes(kind):
    overrides = ("env=breakout", f"replay={kind}", "replay.capacity=1000", "env.num_envs=1", "network.hidden=[8]")
    replay = advanced(parts_of(*overrides).algorithm, 1010).replay

    def size(tree):
        return sum(map(size, tree.values())) if isinstance(tree, dict) else getattr(tree, "nbytes", 0)

    assert 7056 < size(snapshot(replay)) / 1000 <= 7200
    assert replay.bytes_per_transition <= 7200


@pytest.mark.parametrize(("n_step", "expected"), [(1, [6, 7, 8, 9]), (3, [4, 5, 6, 7])])
def test_without_replay_each_update_takes_the_newest_complete_transitions(n_step, expected):
    replay = NoReplay(spec(n_step=n_step))
    add_episode(replay, [1] * 10, terminates=False)
    batch = replay.sample([10])
    assert batch.observation.ravel().tolist() == expected
    assert (batch.discount == 0.5**n_step).all()


def test_naive_dqn_uses_each_transition_once():
    algorithm = parts_of("algo=naive_dqn", "algo.learning_starts=0", "algo.train_every=4", "env.num_envs=6").algorithm
    sample, used = algorithm.replay.sample, []
    algorithm.replay.sample = lambda due: used.append(batch := sample(due)) or batch
    collected = []
    while algorithm.steps < 60:
        collected.append(algorithm.collector.observation)
        algorithm.iterate(60)
    assert np.array_equal(np.concatenate([batch.observation[0] for batch in used]), np.concatenate(collected))


def test_the_sum_tree_never_returns_an_empty_slot():
    random, tree = np.random.default_rng(0), SumTree(1, 500)
    tree.assign(random.integers(100, size=(1, 1_000_000)), 10 ** random.uniform(-8, 8, (1, 1_000_000)))
    masses = random.uniform(0.1, 1, (1, 100))
    tree.assign(np.arange(100)[None], masses)
    assert (tree.find(np.array([[0.0, 1.0, 1 + 1e-9]]))[0] < 100).all()
    slots, _ = tree.find((np.arange(100_000)[None] + 0.5) / 100_000)
    assert np.bincount(slots[0]) / 100_000 == pytest.approx(masses[0] / masses.sum(), abs=2e-5)


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 6)), min_size=1, max_size=120))
def test_the_rank_tree_agrees_with_sorting(assignments):
    tree, keys = RankTree(1, 20), {}
    for time, (slot, key) in enumerate(assignments):
        tree.assign(np.array([[slot]]), np.array([[float(key)]]))
        keys[slot] = key, time
        assert tree.find(np.arange(len(keys))[None])[0].tolist() == sorted(keys, key=keys.get, reverse=True)


def with_errors(replay, errors):
    add_episode(replay, [0] * len(errors), terminates=False)
    replay.reprioritize(np.arange(len(errors))[None], np.array([errors]))
    return replay


def test_a_new_transition_gets_the_greatest_priority_with_alpha_applied_once():
    replay = with_errors(ProportionalReplay(spec(), capacity=8, alpha=0.5, beta=HALF, epsilon=1e-12), [16.0, 1.0])
    add_episode(replay, [0], terminates=False)
    assert replay._tree.nodes[0, 8:] == pytest.approx([4, 1, 4, 0, 0, 0, 0, 0])


@pytest.mark.parametrize(
    ("kind", "options", "masses"),
    [
        (ProportionalReplay, {"alpha": 0.5, "epsilon": 1.0}, [2, 4, 1, 3]),
        (RankReplay, {"alpha": 1.0}, [1 / 3, 1, 1 / 4, 1 / 2]),
    ],
)
@pytest.mark.parametrize(("step", "beta"), [(0, 0.5), (100, 1.0)])
def test_frequencies_and_importance_weights(kind, options, masses, step, beta):
    replay = with_errors(kind(spec(batch_size=5000), capacity=9, beta=HALF, **options), [3.0, 15.0, 0.0, 8.0])
    batch = replay.sample([step])
    slots, probability = batch.observation.ravel().astype(int), np.array(masses) / sum(masses)
    assert np.bincount(slots) / 5000 == pytest.approx(probability, abs=1e-3)
    weight = (4 * probability) ** -beta
    assert batch.weight[0] == pytest.approx((weight / weight.max())[slots])
