import math

import numpy as np
import onnxruntime
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import rlx
from rlx.algorithms.policy_gradient.advantages import AdvantageEstimator
from rlx.algorithms.policy_gradient.batches import as_batch, even_pieces

from helpers import (
    QUICK_ATARI,
    QUICK_ON_POLICY,
    advanced,
    algorithms_of,
    assert_same_run,
    extended,
    latest,
    parts_of,
    probe,
    rows,
    stack_of,
    train,
    watch_batches,
)

FAST_LEARNING = (
    *("algo.gamma=0.9", "algo.lr=2e-2", "algo.lr_schedule.steps=6400", "algo.train_every=32", "env.num_envs=8"),
    *("network.hidden=[16]", "steps=6400", "eval.every=0", "eval.episodes=5", "algo.epsilon.steps=2000"),
)


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param("algo=deep_sarsa", marks=pytest.mark.slow),
        "algo=deep_sarsa algo.target=expected algo.n_step=3",
        "algo=actor_critic",
        "algo=actor_critic algo.critic=action_input algo.target=expected algo.shared_torso=true",
        pytest.param("algo=a2c", marks=pytest.mark.slow),
        "algo=ppo algo.epochs=2",
    ],
)
def test_a_time_limit_is_not_death_and_a_termination_is(overrides):
    def predicted(name):
        return latest(*overrides.split(), *FAST_LEARNING, *probe(name))["value/predicted"]

    assert predicted("Forever") == pytest.approx(10, rel=0.03)
    assert predicted("Countdown") == pytest.approx(1, rel=0.03)


def test_a_time_limit_bootstraps_from_the_last_observation_and_not_the_reset():
    overrides = ("env.kwargs.length=9", "env.time_limit=2", "env.num_envs=1", "algo.train_every=4", "algo.gamma=0.5")
    algorithm = parts_of("algo=a2c", *probe("Countdown"), *overrides, "algo.normalise_returns=false").algorithm
    last, second = algorithm.act(np.array([[7.0], [8.0]], np.float32), None)[1]
    batches = watch_batches(algorithm)
    advanced(algorithm, 4)
    cut = 1 + 0.5 * last
    assert batches[0].target[0] == pytest.approx([1 + 0.5 * (0.05 * second + 0.95 * cut), cut] * 2, abs=1e-6)


def test_sarsa_bootstraps_from_the_action_that_it_then_takes():
    settings = ("env.num_envs=1", "algo.train_every=1", "algo.gamma=0.5", "algo.normalise_returns=false")
    algorithm = parts_of("algo=deep_sarsa", *probe("Endless"), *settings).algorithm
    stack_of(algorithm).weights.zero_()
    stack_of(algorithm).by_name()["critic.bias"][0] = torch.tensor([2.0, 10.0])
    batches = watch_batches(algorithm)
    advanced(algorithm, 30)
    actions, targets = (np.array([getattr(batch, name).item() for batch in batches]) for name in ("action", "target"))
    assert set(actions) == {0, 1}
    assert targets[:-1].tolist() == np.array([2, 6])[actions[1:]].tolist()


@pytest.mark.parametrize(
    ("actor", "critic", "advantages"),
    [("return", "none", [2, 2, 8, 8]), ("advantage", "state", [1, -1, 3, 1]), ("elite", "none", [1, 1])],
)
def test_monte_carlo_methods_use_the_return_as_observed(actor, critic, advantages):
    # The first episode terminates, and the second meets a time limit.
    episodes = {
        "action": np.arange(4),
        "reward": np.array([1.0, 2, 4, 8]),
        "value": np.array([1.0, 3, 5, 7]),
        "terminal": np.array([False, True, False, False]),
        "ended": np.array([False, True, False, True]),
    }
    estimator = AdvantageEstimator(1, actor, critic, "monte_carlo", 0.5, 1, 1, 50, normalise_advantages=False)
    (batch,) = estimator.of_episodes([episodes], np.ones((1, 1)))
    assert batch["advantage"].tolist() == advantages
    assert batch["action"].tolist() == [0, 1, 2, 3][-len(advantages) :]


@pytest.mark.parametrize(
    ("actor", "critic", "advantages"), [("q", "per_action", [3, 6]), ("advantage", "state", [1, 1])]
)
def test_actor_critic_has_no_baseline_and_a2c_has(actor, critic, advantages):
    columns = {"reward": [1, 2], "value": [3, 6], "action": [0, 0]}
    table = {name: np.reshape(column, (2, 1, 1)) for name, column in columns.items()}
    table["ended"] = table["terminal"] = np.zeros((2, 1, 1), bool)
    estimator = AdvantageEstimator(
        1, actor, critic, "sampled" if actor == "q" else "gae", 0.5, 1, 0, 0, normalise_advantages=False
    )
    batch = estimator.of_rollout(table, np.reshape([6, 10], (2, 1, 1)), np.ones((1, 1)))
    assert (batch["advantage"][0].tolist(), batch["target"][0].tolist()) == (advantages, [4, 7])
    assert {tag: value.item() for tag, value in estimator.report().items()} == {
        "train/td_error": 1,
        "train/critic_bias": -1,
        "train/explained_variance": 1,
    }


def two_rows(seeds=1):
    columns = {"log_prob": np.log([0.25, 0.5]), "advantage": [2, -1], "target": [3, 0]}
    batch = {name: np.array([column] * seeds, np.float32) for name, column in columns.items()}
    return as_batch(batch | {"observation": np.ones((seeds, 2, 4), np.float32), "action": np.array([[0, 1]] * seeds)})


@pytest.mark.parametrize(("algo", "policy_loss"), [("a2c", (2 - 1) * math.log(2) / 2), ("ppo", (-1.2 * 2 + 1) / 2)])
def test_the_whole_loss_by_hand(algo, policy_loss):
    algorithm = parts_of(f"algo={algo}", "algo.entropy_bonus=0.1", "algo.critic_weight=0.5").algorithm
    stack_of(algorithm).weights.zero_()
    algorithm.backend.updates[0](*two_rows())
    report = algorithm.report()
    assert report["train/loss"] == pytest.approx(policy_loss - 0.1 * math.log(2) + 0.5 * 9 / 2)
    assert report["train/entropy"] == pytest.approx(math.log(2))
    if algo == "ppo":
        assert report["train/clip_fraction"] == 0.5
        assert report["train/approx_kl"] == pytest.approx((1 - math.log(2)) / 2)


@pytest.mark.parametrize("algo", algorithms_of("OnPolicy"))
def test_it_finds_the_better_legal_action(algo):
    assert latest(f"algo={algo}", *probe("Forbidden"), *FAST_LEARNING, "steps=1600")["eval/return"] == 5


@pytest.mark.parametrize(("algo", "steps"), [pytest.param("a2c", 32_000, marks=pytest.mark.slow), ("ppo", 6_400)])
def test_continuous_actions_are_learned_and_exported_with_their_normalisation(algo, steps, cli):
    learning = ("algo.train_every=64", "algo.lr=1e-2", "env.num_envs=16", f"algo.lr_schedule.steps={steps}")
    run = train(f"algo={algo}", *probe("Aim"), *learning, f"steps={steps}", base=FAST_LEARNING).path
    assert cli("export", run, "--out", "policy.onnx")[0] == 0
    observations = np.array([[1001.3], [1002.7]], np.float32)
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"observation": observations})
    np.testing.assert_allclose(actions, [[12, -1.3], [12, -2.7]], atol=0.4)
    np.testing.assert_allclose(list(map(rlx.load_policy(run), observations)), actions, atol=1e-3)


@pytest.mark.parametrize(
    "overrides",
    [
        ("algo=ppo", "env=pendulum", "algo.batch_size=40"),
        ("algo=a2c", "network=custom", "network._target_=probes:Regularised"),
        pytest.param(
            ("algo=ppo", "env=pong", *QUICK_ATARI[-4:], "algo.epochs=1", "algo.train_every=100"), marks=pytest.mark.slow
        ),
    ],
)
def test_it_resumes_exactly_in_the_middle_of_a_rollout(overrides):
    straight = train(*overrides, "steps=400", base=QUICK_ON_POLICY).path
    assert_same_run(straight, extended(*overrides, first=320, then=400, base=QUICK_ON_POLICY))


def test_a_baseline_lowers_the_measured_variance_and_measuring_changes_nothing():
    settings = ("algo=reinforce_baseline", *probe("Forever"), *FAST_LEARNING, "algo.train_every=40", "steps=2000")
    measured, plain = (rows(train(*settings, f"algo.measure_variance={on}", base=()).path) for on in (True, False))
    assert [row for row in measured if not row[1].startswith("gradient/")] == plain
    last = {tag: value for _, tag, value in measured}
    assert 0 < last["gradient/variance"] < last["gradient/variance_without_baseline"] / 2


def test_an_update_stays_on_its_device_and_reads_nothing_back(monkeypatch):
    monkeypatch.setattr("rlx.run.build.choose_device", lambda name: torch.device("meta"))
    algorithm = parts_of("algo=ppo", "seeds=2").algorithm
    with FakeTensorMode(allow_non_fake_inputs=True):
        algorithm.backend.updates[0](*two_rows(seeds=2))
    assert stack_of(algorithm).weights.is_meta


def test_whole_episodes_of_any_length_have_equal_shares_and_padding_has_none():
    lengths = 3, 0, 10
    batches = [{"action": np.arange(n), "share": np.full(n, 1 / n)} if n else {"share": np.zeros(0)} for n in lengths]
    pieces = list(even_pieces(batches, size=4))
    actions, shares = np.hstack([batch.action for batch, _ in pieces]), np.hstack([share for _, share in pieces])
    assert shares.sum(axis=1) == pytest.approx([1, 0, 1])
    assert (shares * actions).sum(axis=1) == pytest.approx([1, 0, 4.5])


@pytest.mark.parametrize("algo", ["reinforce", "a2c"])
def test_each_epoch_is_a_gradient_step(algo):
    algorithm = advanced(parts_of(*QUICK_ON_POLICY, f"algo={algo}", "algo.epochs=3").algorithm, 192)
    assert algorithm.backend.updates[0].optimiser._steps.item() == 6


def test_returns_and_observations_are_scaled_by_what_has_been_seen():
    settings = "algo.gamma=0", "reward.scale=30", "algo.normalise_returns=true", "algo.normalise_observations=true"
    algorithm = advanced(parts_of(*QUICK_ON_POLICY, "algo=a2c", *settings).algorithm, 960)
    batches = watch_batches(algorithm)
    advanced(algorithm, 1056)
    assert batches[0].target == pytest.approx(1)
    inputs = stack_of(algorithm).modules[0].normaliser(torch.tensor(batches[0].observation[0]))
    assert inputs.std(dim=0).tolist() == pytest.approx([1] * 4, abs=0.5)


def test_each_epoch_takes_every_row_once_in_an_order_of_its_own():
    sizes = "algo.train_every=64", "algo.batch_size=16", "algo.epochs=3", "seeds=2"
    algorithm = parts_of(*QUICK_ON_POLICY, "algo=ppo", *sizes).algorithm
    batches = watch_batches(algorithm)
    advanced(algorithm, 64)
    rows = np.concatenate([batch.observation[..., 0] for batch in batches], axis=1).reshape(2, 3, 64)
    assert (np.sort(rows) == np.sort(rows[:, :1])).all()
    assert [len(np.unique(own)) for own in rows] == [64, 64]
    assert len({order.tobytes() for order in rows.argsort().reshape(6, -1)}) == 6


def test_a_batch_has_the_acting_policys_log_probabilities_and_normalised_advantages():
    settings = "algo.batch_size=null", "algo.normalise_observations=false", "algo.normalise_advantages=true"
    algorithm = parts_of(*QUICK_ON_POLICY, "algo=ppo", "env=pendulum", *settings).algorithm
    batches = watch_batches(algorithm)
    advanced(algorithm, 96)
    batch = batches[0]
    policy, _ = stack_of(algorithm).modules[0](torch.tensor(batch.observation[0]))
    np.testing.assert_allclose(policy.log_prob(torch.tensor(batch.action[0])).detach(), batch.log_prob[0], atol=1e-5)
    assert (batch.advantage.mean(), batch.advantage.std()) == pytest.approx((0, 1), abs=1e-4)
    assert batch.action.std() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("algo=ppo replay=prioritized", "replay=prioritized has no meaning"),
        ("algo=actor_critic env=pendulum", "Use algo=sac, td3, ppo or a2c"),
        ("algo=actor_critic algo.critic=state", "algo.actor=q has no meaning with algo.critic=state"),
        ("algo=reinforce algo.n_step=3", "algo.n_step=3 has no meaning"),
        ("algo=ppo algo.train_every=1e12", "Lower algo.train_every"),
    ],
)
def test_what_has_no_meaning_is_refused(overrides, words):
    with pytest.raises(rlx.UsageError, match=words):
        parts_of(*overrides.split())
