"""DQN in other units. The factors are powers of two, so that rounding hides nothing."""

import numpy as np
import onnxruntime
import pytest
import torch
from rescaled import rescaled

import rlx

from helpers import QUICK, advanced, assert_same_run, curve, extended, parts_of, probe, slow_but, stack_of, train

PLAIN = ("env=gym", "env.id=CartPole-v1")
SWITCHES = [
    "algo.loss=huber replay=prioritized algo.overlap=true",
    "algo=rainbow",
    "algo=dqn",
    "algo=naive_dqn algo.learning_starts=0",
    "algo=qr_dqn algo.dueling=max algo.n_step=3",
    "algo=bootstrapped_dqn algo.prior_scale=3 algo.average_steps=50",
    "algo=double_dqn algo.target=average algo.noisy=true algo.dueling=uncentred",
]


@pytest.mark.parametrize("switches", slow_but(SWITCHES[:2], SWITCHES))
def test_other_units_change_nothing_that_is_learned_and_the_log_is_in_them(switches):
    short = (*switches.split(), "steps=320", "algo.target_every=40", "eval.every=0")
    usual = train(*short, *rescaled()).path
    other = train(*short, *rescaled(observations=128, rewards=1 / 64)).path
    assert curve(other, "train/loss") == curve(usual, "train/loss")
    assert curve(other, "train/episode_length") == curve(usual, "train/episode_length")
    for tag in ("train/td_error", "value/predicted"):
        assert 64 * curve(other, tag)[320] == pytest.approx(curve(usual, tag)[320], rel=1e-5)


def test_no_value_moves_when_the_unit_grows():
    switches = ("algo=qr_dqn", "algo.noisy=true", "algo.prior_scale=2", "algo.dueling=max", "algo.average_steps=50")
    algorithm = parts_of(*QUICK, *probe("Countdown"), *switches, "seeds=2", "compile=eager").algorithm
    algorithm.backend.add_target("slow", of="online", tau=0.01)
    advanced(algorithm, 96)
    stacks, observation = algorithm.backend.stacks.values(), torch.randn(5, 1)

    def estimates():
        return torch.stack([module.estimates(observation) for stack in stacks for module in stack.modules])

    before, step = estimates(), algorithm.collector.step(np.zeros(8, np.int64))
    algorithm._store(step._replace(reward=np.repeat([-90.0, 1.0], 4)))
    assert all(stack.buffers["unit"].tolist() == pytest.approx([3, 1 / 30]) for stack in stacks)
    torch.testing.assert_close(estimates(), before)


def test_the_target_keeps_its_statistics_until_it_is_copied():
    algorithm = parts_of(*QUICK, *PLAIN, "algo.target_every=120", "compile=eager").algorithm
    online, target = (stack_of(algorithm, name).buffers["normaliser.scale"] for name in ("online", "target"))
    advanced(algorithm, 64)
    assert torch.equal(online, target)
    assert (target > 2).any()
    before = stack_of(advanced(algorithm, 72), "target").buffers["normaliser.scale"].clone()
    advanced(algorithm, 116)
    assert torch.equal(target, before)
    assert not torch.equal(target, online)
    advanced(algorithm, 120)
    assert torch.equal(target, online)


def test_a_run_resumes_exactly_and_each_seed_has_its_own_scales():
    settings = (*PLAIN, "algo.target=average", "steps=320", "eval.every=160")
    straight = train(*settings, "seeds=2").path
    assert_same_run(straight, extended(*settings, "seeds=2", first=160, then=320), seeds=2)
    assert curve(train(*settings, "seed=1").path, "train/loss", 1) == curve(straight, "train/loss", 1)


@pytest.mark.parametrize("form", slow_but(["policy"], ["policy", "onnx"]))
def test_a_saved_policy_takes_and_gives_the_environments_units(form, cli):
    learning = ("algo.gamma=1", "algo.lr=3e-2", "algo.target_every=20", "algo.train_every=2", "steps=1200")
    run = train(*probe("Countdown"), "env.kwargs={length:3,pay:5000}", *learning, "eval.every=0").path
    steps_left = np.array([[1], [2], [3]], np.float32)
    if form == "onnx":
        assert cli("export", run, "--out", "policy.onnx")[0] == 0
        _, q = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": steps_left})
    else:
        q = rlx.load_policy(run).module(torch.tensor(steps_left))[1].detach().numpy()
    assert q.max(axis=1) == pytest.approx([5_000, 10_000, 15_000], rel=0.03)


def test_a_run_that_starts_from_anothers_weights_keeps_its_scales():
    source = train(*PLAIN, "eval.every=0").path
    before = rlx.load_policy(source).module(observation := torch.randn(9, 4) / 20)[1]
    later = train(*PLAIN, f"init={source}", "steps=4", "eval.every=0").path
    torch.testing.assert_close(rlx.load_policy(later).module(observation)[1], before, rtol=0.05, atol=0.02)


class OwnLoss(rlx.DQN):
    def loss(self, networks, batch):
        target = batch.reward + batch.discount * networks.target(batch.next_observation).amax(-1).detach()
        return (rlx.value_of(networks.online(batch.observation), batch.action) - target).square()


@pytest.mark.parametrize("pay", slow_but([0.01], [0.01, 10_000]))
def test_a_subclasss_loss_sees_the_rewards_own_units(pay):
    settings = (f"algo._target_={__name__}:OwnLoss", "algo.lr=3e-2", "algo.train_every=2", "eval.every=0")
    run = train(*probe("Countdown"), f"env.kwargs.pay={pay}", *settings, "steps=1000").path
    assert curve(run, "value/predicted")[1000] == pytest.approx(pay, rel=0.03)


@pytest.mark.parametrize("algo", ["dqn", "c51"])
def test_demonstrations_set_the_scales_before_pretraining(algo, recording):
    settings = (*QUICK, *PLAIN, f"algo={algo}", f"algo.dataset={recording}", "algo.gamma=0.5", "reward.scale=300")
    network = stack_of(parts_of(*settings).algorithm, "target").modules[0]
    assert network.normaliser.scale.min() > 1.05
    if algo == "dqn":
        assert network.unit.item() == pytest.approx(600 / 30, rel=1e-3)
    else:
        assert network.value_head.support[[0, -1]].tolist() == [-1024, 1024]
