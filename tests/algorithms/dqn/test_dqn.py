import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import rlx

import probes
from helpers import (
    QUICK,
    QUICK_ATARI,
    advanced,
    algorithms_of,
    assert_same_run,
    curve,
    extended,
    parts_of,
    probe,
    slow_but,
    stack_of,
    summary,
    train,
)

ALGORITHMS = algorithms_of("DQN")
KINDS = ("naive_dqn", "bootstrapped_dqn", "qr_dqn", "rainbow")
FAST_LEARNING = (
    *("algo.gamma=0.9", "algo.lr=2e-2", "algo.lr_schedule.steps=3000", "algo.lr_schedule.end=0.02"),
    *("algo.target_every=20", "algo.train_every=4", "network.hidden=[16]", "steps=3000", "eval.every=0"),
    *("algo.v_min=0", "algo.v_max=20", "algo.atoms=21"),
)


def predicted(*overrides):
    return train(*FAST_LEARNING, *overrides).summaries[0]["latest"]["value/predicted"]


@pytest.mark.parametrize("algo", slow_but(KINDS, ALGORITHMS))
def test_a_time_limit_is_not_death_and_a_termination_is(algo):
    assert predicted(f"algo={algo}", *probe("Forever")) == pytest.approx(10, rel=0.03)
    assert predicted(f"algo={algo}", *probe("Countdown"), "steps=1000") == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize(
    "switches",
    [
        ("algo.n_step=3", "replay=prioritized"),
        ("algo.n_step=3", "replay=none"),
        ("replay=rank", "algo.loss=huber"),
        ("algo.target=average", "algo.tau=0.3", "algo.dueling=max"),
        probe("CutsItself"),
    ],
)
def test_every_switch_learns_the_same_value(switches):
    assert predicted(*probe("Forever"), *switches) == pytest.approx(10, rel=0.03)


def test_learning_uses_transformed_rewards_and_the_log_has_raw_ones():
    rewards = ("reward.clip=true", "reward.scale=2", "reward.potential=probes:distance_potential")
    result = train(*FAST_LEARNING, *probe("Countdown"), "env.kwargs.pay=30", "steps=1000", *rewards)
    latest = result.summaries[0]["latest"]
    assert latest["train/return"] == latest["eval/return"] == 30
    assert latest["value/realised"] == 2 - 4
    assert latest["value/predicted"] == pytest.approx(2 - 4, rel=0.03)


@pytest.mark.parametrize("envs", [1, 4, 20])
def test_periods_count_environment_steps_whatever_the_number_of_environments(envs):
    periods = ("algo.train_every=4", "algo.target_every=7", "algo.learning_starts=100", "algo.updates=2")
    algorithm = parts_of(f"env.num_envs={envs}", *periods).algorithm
    updates_at_each_sync = []
    algorithm.backend.sync = lambda name: updates_at_each_sync.append(
        int(algorithm.backend.updates[0].optimiser._steps)
    )
    advanced(algorithm, 700)
    assert updates_at_each_sync == [2 * max(step // 4 - 25, 0) for step in range(7, 701, 7)]


def one_update(algorithm, **changes):
    batch = advanced(algorithm, 64).replay.sample([64])._replace(**changes)
    return batch, lambda: algorithm._learn(batch, None)


@pytest.mark.parametrize("double", [False, True])
def test_the_update_uses_the_networks_in_their_proper_roles(double):
    algorithm = parts_of(
        f"algo.double={double}", "algo.gamma=0.5", "algo.value_scale=1", "replay=prioritized"
    ).algorithm
    batch, update = one_update(algorithm)
    for network, q in ((stack_of(algorithm), [1.0, 3.0]), (stack_of(algorithm, "target"), [20.0, 8.0])):
        network.weights.zero_()
        network.by_name()["head.bias"][0] = torch.tensor(q)
    target = batch.reward + batch.discount * (8 if double else 20)
    assert update() == pytest.approx(np.abs(np.array([1, 3])[batch.action] - target))


@pytest.mark.parametrize("loss", ["algo.loss=huber", "algo.loss=squared", "algo=c51", "algo=qr_dqn"])
@pytest.mark.parametrize("weight", [0, 1])
def test_a_zero_importance_weight_gives_no_gradient(loss, weight):
    algorithm = parts_of(loss, "algo.batch_size=8", "replay=prioritized").algorithm
    _, update = one_update(algorithm, weight=np.full((1, 8), weight, np.float32))
    before = stack_of(algorithm).weights.clone()
    update()
    assert torch.equal(stack_of(algorithm).weights, before) == (weight == 0)


@pytest.mark.parametrize("algo", slow_but(KINDS, ALGORITHMS))
def test_an_illegal_action_worth_a_million_is_neither_taken_nor_bootstrapped_from(algo):
    plain = ("algo.dueling=false", "algo.n_step=1")  # Longer windows would take in the rewards of random play.
    parts = parts_of(*QUICK, *FAST_LEARNING, *probe("Forbidden"), f"algo={algo}", *plain)
    design = stack_of(parts.algorithm).modules[0].design
    for network in parts.algorithm.backend.stacks.values():
        bias = network.by_name()["head.plain.bias" if design.noise else "head.bias"]
        bias.view(design.heads, -1, design.value_head.atoms)[:, 1, -1] = 1e6
    metrics = parts.evaluator(advanced(parts.algorithm, 3000).act, [0], 1).metrics()
    assert metrics["eval/return"] == 5
    assert metrics["value/predicted"] == pytest.approx(10, rel=0.05)


def test_a_head_learns_only_from_the_transitions_that_its_mask_lets_through():
    algorithm = parts_of("algo=bootstrapped_dqn", "algo.heads=3", "algo.batch_size=8").algorithm
    _, update = one_update(algorithm, mask=np.tile([True, False, True], (1, 8, 1)))
    bias = stack_of(algorithm).by_name()["head.bias"].view(3, 2)
    before = bias.clone()
    update()
    assert (bias != before).any(dim=1).tolist() == [True, False, True]


def test_a_mask_is_drawn_once_and_stored():
    replay = advanced(parts_of("algo=bootstrapped_dqn", "algo.mask_probability=0.3").algorithm, 640).replay
    once, again = (replay.read(np.arange(640)[None]).mask for _ in range(2))
    assert np.array_equal(once, again)
    assert once.mean() == pytest.approx(0.3, abs=0.03)


def test_one_head_acts_for_a_whole_episode():
    greedy = ("algo.epsilon.start=0", "algo.epsilon.end=0", "algo.learning_starts=1e6", "env.num_envs=1")
    algorithm = parts_of("algo=bootstrapped_dqn", "algo.heads=2", *probe("Forever"), *greedy).algorithm
    stack_of(algorithm).weights.zero_()
    stack_of(algorithm).by_name()["head.bias"][0] = torch.tensor([1.0, 0, 0, 1])
    episodes = advanced(algorithm, 200).replay.read(np.arange(200)[None]).action.reshape(40, 5)
    assert {tuple(actions) for actions in episodes.tolist()} == {(0,) * 5, (1,) * 5}


def test_a_prior_counts_and_never_learns():
    algorithm = parts_of(*QUICK, "algo=bootstrapped_dqn", "algo.prior_scale=3").algorithm
    before = {name: tensor.clone() for name, tensor in algorithm.policies().items()}
    after = advanced(algorithm, 200).policies()
    assert all(torch.equal(before[name], after[name]) == name.startswith("prior") for name in before if "bias" in name)
    after["head.weight"].zero_()
    assert stack_of(algorithm).modules[0].estimates(torch.randn(5, 4)).std(dim=0).min() > 0


def test_noisy_layers_explore_and_are_quiet_in_evaluation():
    algorithm = parts_of("algo=rainbow", *probe("Forever"), "algo.learning_starts=1e6", "algo.noise_scale=5").algorithm
    assert set(advanced(algorithm, 400).replay.read(np.arange(400)[None]).action.ravel()) == {0, 1}
    values = {advanced(algorithm, steps).act(np.ones((1, 1), np.float32), None)[1].item() for steps in (440, 480)}
    assert len(values) == 1


def test_an_averaged_policy_lags_behind_and_changes_nothing_that_is_learned():
    plain, averaged = (advanced(parts_of(*QUICK, f"algo.average_steps={n}").algorithm, 196) for n in (0, 16))
    before = stack_of(averaged, "average").weights.clone()
    assert torch.equal(stack_of(advanced(plain, 200)).weights, stack_of(advanced(averaged, 200)).weights)
    torch.testing.assert_close(stack_of(averaged, "average").weights, 0.75 * before + 0.25 * stack_of(plain).weights)
    assert not torch.equal(averaged.policies()["head.bias"], plain.policies()["head.bias"])


@pytest.mark.parametrize("pay", [500, -300])
def test_the_atoms_widen_to_hold_the_returns_and_the_saved_policy_keeps_them(pay):
    settings = ("algo=c51", *probe("Countdown"), f"env.kwargs.pay={pay}", "steps=1500")
    result = train(*FAST_LEARNING, *settings, "algo.v_min=null", "algo.v_max=null")
    assert result.summaries[0]["latest"]["value/predicted"] == pytest.approx(pay, rel=0.03)
    assert rlx.load_policy(result.path).module(torch.ones(1, 1))[1].max().item() == pytest.approx(pay, rel=0.03)
    assert "far outside" not in (result.path / "train.log").read_text()


def test_returns_far_beyond_a_range_that_is_given_are_reported():
    run = train("algo=c51", *probe("Countdown"), "env.kwargs.pay=500", "algo.v_max=20").path
    assert "far outside algo.v_min=-512 to algo.v_max=20" in (run / "train.log").read_text()


@pytest.mark.parametrize(
    ("settings", "fraction"),
    [
        ("algo.target_every=40", 1),
        ("algo.target=average algo.tau=0.25", 0.25),
        ("algo.target=average algo.target_every=8", 0.5),
    ],
)
def test_the_target_follows_the_online_network(settings, fraction):
    algorithm = advanced(parts_of(*QUICK, *settings.split(), "algo.train_every=4").algorithm, 116)
    online, target = stack_of(algorithm).weights, stack_of(algorithm, "target").weights
    before = target.clone()
    assert not torch.equal(before, online)
    advanced(algorithm, 120)
    torch.testing.assert_close(target, before.lerp(online, fraction), rtol=0, atol=1e-7)


@pytest.mark.parametrize("overlap", [False, True])
def test_an_update_gives_its_batch_new_priorities(overlap):
    settings = "replay=prioritized", "algo.lr=1e-9", "algo.gamma=0", f"algo.overlap={overlap}", *probe("Forever")
    algorithm = parts_of(*QUICK, *settings, "algo.normalise_returns=false").algorithm
    stack_of(algorithm).weights.zero_()
    stack_of(algorithm).by_name()["head.bias"][0] = torch.tensor([1.0, -99.0])
    algorithm._epsilon = lambda step: 1
    # Action 0 is valued rightly, so it is all but never drawn again.
    assert advanced(algorithm, 200).replay.sample([200]).action.mean() > 0.85


def test_each_update_draws_new_noise_for_both_networks():
    algorithm = parts_of(*QUICK, "algo=rainbow", "algo.updates=2", "algo.train_every=4").algorithm
    seen = []
    algorithm.backend.updates[0]._step = lambda *inputs: seen.extend(
        stack_of(algorithm, name).buffers["head.noise"].numpy().tobytes() for name in ("online", "target")
    )
    advanced(algorithm, 72)
    assert len(set(seen)) == len(seen) == 8


def test_epsilon_follows_its_schedule():
    schedule = "algo.epsilon={start:1,end:0,steps:2000}", "algo.learning_starts=1e6", "env.num_envs=20"
    algorithm = parts_of(*probe("Forever"), *schedule).algorithm
    stack_of(algorithm).weights.zero_()
    actions = advanced(algorithm, 3000).replay.read(np.arange(3000)[None]).action.reshape(3, -1)
    assert actions.mean(axis=1) == pytest.approx([0.375, 0.125, 0], abs=0.04)


def test_an_experts_action_comes_to_beat_the_others_by_the_margin(recording):
    algorithm = parts_of(*QUICK, f"algo.dataset={recording}", "algo.margin=5", "algo.gamma=0").algorithm
    batch = algorithm._expert.sample()
    batch = batch._replace(action=np.ones_like(batch.action))
    algorithm._expert.sample = lambda: batch
    for _ in range(200):
        algorithm.iterate(0)
    q = stack_of(algorithm).modules[0](torch.tensor(batch.observation[0]))
    assert (q[:, 1] - q[:, 0]).mean() > 4.5


def test_overlapped_work_gives_the_same_run_on_one_thread_or_two_and_resumes():
    fast = (*QUICK_ATARI, "algo=fast_dqn", "env=breakout", "algo.train_every=2", "algo.target_every=25", "steps=160")
    fast += ("eval.every=80", "log.every=40")
    assert_same_run(train(*fast, "threads=1").path, extended(*fast, "threads=2", first=80, then=160))


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("algo=c51 algo.loss=huber", "algo.loss=huber has no meaning with algo.distribution=categorical"),
        ("algo=qr_dqn algo.loss=squared", "algo.loss=squared has no meaning with algo.distribution=quantile"),
        ("algo=c51 algo.v_min=5 algo.v_max=5", "algo.v_min below algo.v_max"),
        ("algo.mask_probability=0.5", "algo.heads=1"),
        ("algo=naive_dqn algo.overlap=true", "algo.overlap=true"),
        ("algo=rainbow algo.target=none", "algo.double=true"),
    ],
)
def test_switches_that_have_no_meaning_together_are_refused_by_name(overrides, words):
    with pytest.raises(rlx.UsageError, match=words):
        parts_of(*overrides.split())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("reward", "non-finite reward"), ("observation", "non-finite observation"), ("huge", "loss is not finite")],
)
@pytest.mark.parametrize("replay", ["none", "prioritized"])
def test_a_non_finite_number_ends_its_seed_and_no_other(cli, fault, cause, replay):
    common = (*probe("Fragile"), "seeds=3", "env.num_envs=1", "steps=100", "algo.learning_starts=0", "log.every=20")
    common += (f"replay={replay}", "algo.train_every=1", f"algo.normalise_returns={fault != 'huge'}")
    healthy = train(*common)
    probes.Fragile.stepped = 0
    status, output = cli("train", *QUICK, *common, f"env.kwargs={{fault:{fault},victim:1}}", "run_dir=run")
    assert status == 1
    assert "Seed 1 failed at step 41: " in output
    assert cause in summary("run", 1)["failure"]
    assert [summary("run", seed)["status"] for seed in range(3)] == ["finished", "failed", "finished"]
    assert list(curve("run", "train/loss", 1)) == [20, 40]
    assert curve("run", "train/loss", 2) == curve(healthy.path, "train/loss", 2)


@pytest.mark.parametrize(
    "overrides",
    [
        *((f"algo={algo}",) for algo in KINDS),
        ("replay=prioritized", "algo.target=average", "algo.loss=huber", "env=gym", "env.id=Taxi-v4"),
        ("algo=double_dqn", "env=pong", "env.num_envs=2", "network.hidden=[8]"),
    ],
)
def test_an_update_stays_on_its_device_and_reads_nothing_back(overrides, monkeypatch):
    """Fake tensors refuse to mix devices, and have no values to read."""
    batch = advanced(parts_of(*QUICK, "seeds=2", *overrides).algorithm, 16).replay.sample([16])
    elsewhere = torch.device("meta")
    monkeypatch.setattr("rlx.run.build.choose_device", lambda name: elsewhere)
    algorithm = parts_of(*QUICK, "seeds=2", *overrides).algorithm
    assert all(tensor.device == elsewhere for tensor in stack_of(algorithm).modules[1].state_dict().values())

    update, tensors = (
        algorithm.backend.updates[0],
        batch._make(x if x is None else torch.tensor(x[1]).to(elsewhere) for x in batch),
    )
    with FakeTensorMode(allow_non_fake_inputs=True):
        update._differentiate_and_step(1, tensors, None, False)
        action = algorithm.explore(algorithm.backend.networks[1], tensors.observation, tensors.next_action_mask)
        assert action.device == elsewhere
        with pytest.raises(RuntimeError, match="device"):
            action + torch.ones(action.shape)
        with pytest.raises(RuntimeError):
            action.sum().item()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_learning_on_a_gpu():
    assert predicted(*probe("Forever"), "device=cuda", "replay=prioritized") == pytest.approx(10, rel=0.03)


def test_rainbow_prioritises_by_the_divergence_even_where_the_means_agree():
    settings = ("algo.v_min=-1", "algo.v_max=1", "algo.atoms=3", "algo.batch_size=8", "algo.dueling=false")
    algorithm = parts_of("algo=rainbow", *settings).algorithm
    same = {"reward": np.zeros((1, 8), np.float32), "discount": np.ones((1, 8), np.float32)}
    _, update = one_update(algorithm, **same)
    for network, masses in ((stack_of(algorithm), [0.25, 0.5, 0.25]), (stack_of(algorithm, "target"), [0.4, 0.2, 0.4])):
        network.weights.zero_()
        network.by_name()["head.plain.bias"][0] = torch.tensor(2 * masses).log()
    assert update() == pytest.approx(0.8 * np.log(0.4 / 0.25) + 0.2 * np.log(0.2 / 0.5), rel=1e-5)
