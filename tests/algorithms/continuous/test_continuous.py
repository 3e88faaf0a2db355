"""SAC, TD3 and DDPG: their losses against values worked out by other means, and probes with known answers."""

import json
import math
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import rlx
from rlx.algorithms.continuous.networks import Temperature
from rlx.algorithms.off_policy import Transitions
from rlx.backend import Networks
from rlx.rules.squashed_gaussian import SquashedGaussian
from rlx.run.build import build

import probes
from helpers import (
    QUICK_CONTINUOUS,
    advanced,
    assert_same_run,
    config_of,
    extended,
    finish,
    latest,
    parts_of,
    probe,
    slow_but,
    stack_of,
    start,
    train,
)

ALGOS = ["sac", "td3", "ddpg"]
SMALL = ("network.hidden=[16]", "algo.batch_size=32", "eval.every=0", "compile=false", "algo.train_every=1")


@probes.register(time_limit=5)
class Dial(probes.Probe):
    """One state that pays 1 for any action in the given Box, which it checks. It may end after one step."""

    def __init__(self, low=(-1.0,), high=(1.0,), ends=False):
        self.action_space = spaces.Box(*(np.array(bound, np.float32) for bound in (low, high)))
        self.ends = ends

    def act(self, action):
        return 1.0, self.ends


DIAL = "env=gym", "env.id=Dial-v0", "env.workers=1"
# The second row has terminated.
BATCH = Transitions(
    observation=torch.tensor([[1.0], [2.0]]),
    action=torch.tensor([[0.5], [-0.5]]),
    reward=torch.tensor([1.0, 2.0]),
    discount=torch.tensor([0.5, 0.0]),
    next_observation=torch.tensor([[3.0], [4.0]]),
    next_action_mask=None,
)


def linear_q(of_state, of_action):
    return lambda observation, action: of_state * observation[:, 0] + of_action * action[:, 0]


def decoys(**others):
    """Every network gives other numbers, so one that is used in another's place shows."""
    critics = {"q1": (1, 2), "q2": (3, -4), "q1_target": (10, 10), "q2_target": (14, -8)}
    return Networks(**{name: linear_q(*weights) for name, weights in critics.items()}, **others)


def deterministic_decoys():
    return decoys(actor=lambda observation: -0.1 * observation, actor_target=lambda observation: 0.2 * observation)


def gaussian_decoys():
    """The mean is a tenth of the state and the deviation 2, before the tanh. α is a half."""
    outputs = lambda observation: torch.cat([0.1 * observation, torch.full_like(observation, math.log(2))], 1)  # noqa: E731
    return decoys(actor=lambda observation: SquashedGaussian(outputs(observation)), temperature=Temperature(0.5))


def drawn(state, noise):
    """That actor's action and log density, by the change of variables."""
    action = math.tanh(0.1 * state + 2 * noise)
    return action, math.log(math.exp(-(noise**2) / 2) / (2 * math.sqrt(2 * math.pi)) / (1 - action**2))


def test_ddpg_bootstraps_from_both_targets_and_its_actor_climbs_the_critic():
    loss = rlx.DDPG.critic_loss(None, deterministic_decoys(), BATCH)
    # The target's action is 0.6, so y = 1 + (30 + 6) / 2 = 19, against Q = 2. The second row has y = 2, against Q = 1.
    assert loss.value.tolist() == pytest.approx([17**2, 1])
    assert loss.metrics["td_error"].tolist() == pytest.approx([17, 1])
    assert rlx.TD3.actor_loss(None, deterministic_decoys(), BATCH).value.tolist() == pytest.approx([-0.8, -1.6])


@pytest.mark.parametrize(
    ("noise", "clip", "next_q"),
    [
        (-1.0, 0.5, 30 + 10 * 0.4),  # The first target critic is the lesser.
        (1.0, 0.5, 42 - 8 * 0.8),  # The second is.
        (-9.0, 0.3, 30 + 10 * 0.3),  # The noise is clipped.
        (9.0, 0.5, 42 - 8 * 1.0),  # So is the action.
    ],
)
def test_td3_bootstraps_from_the_lesser_critic_at_a_smoothed_action(noise, clip, next_q):
    settings = SimpleNamespace(target_noise=0.2, target_noise_clip=clip)
    loss = rlx.TD3.critic_loss(settings, deterministic_decoys(), BATCH, torch.full((2, 1), noise))
    target = 1 + next_q / 2
    assert loss.value.tolist() == pytest.approx([(2 - target) ** 2 + (1 - target) ** 2, (1 - 2) ** 2 + (8 - 2) ** 2])


@pytest.mark.parametrize("noise", [-0.4, 0.7])
def test_sac_bootstraps_from_the_soft_value_of_the_lesser_critic(noise):
    action, log_prob = drawn(3, noise)
    target = 1 + (min(30 + 10 * action, 42 - 8 * action) - 0.5 * log_prob) / 2
    loss = rlx.SAC.critic_loss(None, gaussian_decoys(), BATCH, torch.full((2, 1), noise))
    assert loss.value.tolist() == pytest.approx([((2 - target) ** 2 + (1 - target) ** 2) / 2, (1 + 36) / 2])


def test_sacs_actor_trades_q_for_entropy_and_its_temperature_follows_the_shortfall():
    networks, draws = gaussian_decoys(), [(1, *drawn(1, 0.7)), (2, *drawn(2, -0.4))]
    loss = rlx.SAC.actor_loss(SimpleNamespace(target_entropy=3), networks, BATCH, torch.tensor([[0.7], [-0.4]]))
    entropy = -np.mean([log_prob for *_, log_prob in draws])
    q = np.mean([min(state + 2 * action, 3 * state - 4 * action) for state, action, _ in draws])
    assert loss.value.item() == pytest.approx(-q - 0.5 * entropy + math.log(0.5) * (entropy - 3))
    assert torch.autograd.grad(loss.value, networks.temperature.log)[0].item() == pytest.approx(entropy - 3)


def test_a_squashed_gaussian_has_torchs_density_and_stays_finite_where_tanh_saturates():
    outputs, noise = torch.randn(50, 6, dtype=torch.float64) / 2, torch.randn(50, 3, dtype=torch.float64)
    action, log_prob = SquashedGaussian(outputs).sample(noise)
    expected = TransformedDistribution(Normal(outputs[:, :3], outputs[:, 3:].exp()), TanhTransform()).log_prob(action)
    torch.testing.assert_close(log_prob, expected.sum(-1), atol=1e-4, rtol=0)
    action, log_prob = SquashedGaussian(torch.tensor([[50.0, 0.0], [-50.0, 0.0]])).sample(torch.zeros(2, 1))
    assert action.tolist() == [[1], [-1]]
    assert log_prob.tolist() == pytest.approx([100 - math.log(4) - math.log(2 * math.pi) / 2] * 2)


@pytest.mark.parametrize(("algo", "moving"), [("td3", {"q1", "q2"}), ("sac", {"q1", "q2", "q1_target", "q2_target"})])
def test_only_td3s_targets_wait_for_the_delayed_actor(algo, moving):
    settings = "algo.actor_every=2", "algo.learning_starts=4", "env.num_envs=1", "algo.tau=0.25"
    algorithm = advanced(parts_of(f"algo={algo}", "env=pendulum", *SMALL, *settings).algorithm, 4)
    stacks = algorithm.backend.stacks

    def moved_by_a_step():
        before = {name: stack.weights.clone() for name, stack in stacks.items()}
        advanced(algorithm, algorithm.steps + 1)
        return before, {name for name, stack in stacks.items() if not torch.equal(stack.weights, before[name])}

    assert moved_by_a_step()[1] == moving
    before, moved = moved_by_a_step()
    assert moved == set(stacks)
    torch.testing.assert_close(stacks["q2_target"].weights, 0.75 * before["q2_target"] + 0.25 * stacks["q2"].weights)


@pytest.mark.parametrize(
    ("algo", "ends", "n_step"),
    [
        ("td3", False, 3),
        *(pytest.param(*x, marks=pytest.mark.slow) for x in [("ddpg", False, 1), ("ddpg", True, 3), ("td3", True, 1)]),
    ],
)
def test_a_time_limit_is_bootstrapped_through_and_a_termination_is_not(algo, ends, n_step):
    settings = f"env.kwargs.ends={ends}", f"algo.n_step={n_step}", "algo.gamma=0.9", "algo.tau=0.3", "steps=800"
    settings += ("algo.noise=0",) * (algo == "ddpg")  # Its noise would leave the critic's best action thinly tried.
    found = latest(f"algo={algo}", *DIAL, *SMALL, *settings)
    assert found["value/predicted"] == pytest.approx(1 if ends else 10, abs=0.3)
    assert found["value/overestimation"] == pytest.approx(0, abs=0.3)


def test_sacs_predicted_and_realised_values_include_the_entropy(cli):
    fixed = "algo.temperature=2", "algo.learn_temperature=false", "algo.gamma=0.5", "algo.tau=0.3", "algo.actor_lr=1e-2"
    result = train("algo=sac", *DIAL, *SMALL, *fixed, "steps=800", "eval.episodes=25", base=["device=cpu"])
    # No action is better, so the policy nears the uniform one, whose entropy is log 2. Without it the value is 2.
    found, soft_value = result.summaries[0]["latest"], (1 + 2 * math.log(2)) / (1 - 0.5)
    assert found["eval/return"] == 5
    assert [found["value/predicted"], found["value/realised"]] == pytest.approx([soft_value] * 2, abs=0.25)
    assert found["train/temperature"] == pytest.approx(2)
    assert cli("eval", result.path, "video=false")[0] == 0
    assessed = json.loads((result.path / "seed_0/eval_last.json").read_text())["metrics"]
    assert assessed["value/realised"] == pytest.approx(soft_value, abs=0.25)


@pytest.mark.slow
def test_the_temperature_brings_the_entropy_to_its_target():
    settings = "reward.scale=1e-3", "algo.target_entropy=-0.5", "algo.actor_lr=1e-2", "steps=4000"
    assert latest("algo=sac", *probe("Aim"), *SMALL, *settings)["train/entropy"] == pytest.approx(-1, abs=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ALGOS)
def test_it_learns_within_asymmetric_bounds_and_its_export_acts_alike(algo, cli):
    settings = "reward.scale=1e-2", "algo.actor_lr=1e-2", "algo.lr=1e-2", "network.hidden=[32]"
    settings += ("steps=1500",) if algo == "sac" else ("steps=5000", "algo.noise=0.2")
    run = train(f"algo={algo}", *probe("Aim"), *SMALL, *settings, base=["device=cpu"]).path
    policy, observations = rlx.load_policy(run), np.linspace(1001.2, 1002.8, 7, dtype=np.float32)[:, None]
    actions = np.array([policy(observation) for observation in observations])
    np.testing.assert_allclose(actions, np.hstack([np.full((7, 1), 12), 1000 - observations]), atol=0.6)
    assert cli("export", run)[0] == 0
    session = onnxruntime.InferenceSession(run / "seed_0/policy_last.onnx")
    for rows in (1, 7):
        found = session.run(None, {session.get_inputs()[0].name: observations[:rows]})[0]
        np.testing.assert_allclose(found, actions[:rows], atol=1e-3)


@pytest.mark.parametrize("algo", slow_but(["ddpg"], ALGOS))
def test_any_bounded_box_is_kept_to_and_replay_holds_what_was_done(algo, monkeypatch):
    taken = []
    monkeypatch.setattr(Dial, "act", lambda self, action: (taken.append(action), (1.0, False))[1])
    box = "env.kwargs.low=[[0,-300],[5,0.1]]", "env.kwargs.high=[[1e-3,7],[5,0.3]]"  # One action has no choice.
    settings = "algo.learning_starts=8", "env.num_envs=1", *["algo.noise=1"] * (algo != "sac")
    algorithm = parts_of(f"algo={algo}", *DIAL, *box, *SMALL, *settings).algorithm
    taken.clear()
    stored = advanced(algorithm, 40).replay.read(np.arange(40)[None]).action[0]
    low, high = np.array([0, -300, 5, 0.1]), np.array([1e-3, 7, 5, 0.3])
    assert np.abs(stored).max() <= 1
    np.testing.assert_allclose(np.reshape(taken, (40, 4)), low + (stored + 1) / 2 * (high - low), atol=1e-4)


@pytest.mark.parametrize(("algo", "correlation", "deviation"), [("ddpg", 0.85, 0.01 / 0.2775**0.5), ("td3", 0, 0.01)])
def test_the_exploration_noise_has_its_papers_memory(algo, correlation, deviation):
    settings = "algo.noise=0.01", "algo.learning_starts=0", "algo.train_every=1e6", "env.time_limit=1000"
    algorithm = parts_of(
        f"algo={algo}", *DIAL, *SMALL, *settings, "env.num_envs=40", "algo.normalise_observations=false"
    )
    actions = advanced(algorithm.algorithm, 4000).replay.read(np.arange(4000)[None]).action.reshape(100, 40)[20:]
    assert actions.std() == pytest.approx(deviation, rel=0.1)
    assert np.corrcoef(actions[:-1].ravel(), actions[1:].ravel())[0, 1] == pytest.approx(correlation, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ALGOS)
def test_an_update_is_one_native_call(algo):
    algorithm = advanced(parts_of(f"algo={algo}", *QUICK_CONTINUOUS, "compile=true").algorithm, 96)
    traces = [trace for function in algorithm.backend.runtime.functions for trace in function.traces.values()]
    assert [trace.replay.is_native for trace in traces] == [True] * 3


def test_every_network_standardises_by_all_the_observations_so_far():
    settings = "algo.train_every=1e6", "replay.capacity=300", "algo.average_steps=10"
    algorithm, seen = parts_of("algo=td3", *probe("Aim"), *SMALL, *settings).algorithm, []
    while algorithm.steps < 512:
        seen.append(algorithm.collector.observation)
        algorithm.iterate(512)
    for stack in algorithm.backend.stacks.values():
        inputs = stack.modules[0].normaliser(torch.tensor(np.concatenate(seen)))
        assert [inputs.mean().item(), inputs.std().item()] == pytest.approx([0, 1], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("replay", ["prioritized", "rank", "none"])
def test_it_resumes_exactly_with_any_replay_and_an_averaged_policy(replay):
    settings = "algo=ddpg", f"replay={replay}", "algo.n_step=3", "algo.average_steps=50", "steps=320", "eval.every=160"
    resumed = extended(*settings, first=160, then=320, base=QUICK_CONTINUOUS)
    assert_same_run(train(*settings, base=QUICK_CONTINUOUS).path, resumed)


def test_the_averaged_actor_is_the_policy():
    algorithm = advanced(parts_of("algo=td3", *QUICK_CONTINUOUS, "algo.average_steps=1000").algorithm, 160)
    observation = torch.tensor([[0.6, 0.8, 1.0]])
    average, learner = (2 * stack_of(algorithm, name).modules[0](observation).item() for name in ("average", "actor"))
    assert algorithm.act(observation.numpy(), None)[0].item() == pytest.approx(average, abs=1e-5)
    assert abs(average - learner) > 1e-3


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize(
    ("env", "message"),
    [
        (["env=cartpole"], "needs a Box.*algo=dqn"),
        ([*DIAL, "env.kwargs.low=[-1,0]", "env.kwargs.high=[1,inf]"], "finite low and high, or use algo=ppo"),
        ([*DIAL, "env.kwargs.low=[-3e38]", "env.kwargs.high=[3e38]"], "finite low and high"),
    ],
)
def test_discrete_and_unbounded_actions_are_refused(algo, env, message):
    with pytest.raises(rlx.UsageError, match=message):
        build(config_of(f"algo={algo}", *env))


@pytest.mark.parametrize("module", ["mujoco", "imageio"])
def test_the_missing_extra_is_named_before_training(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(rlx.UsageError, match=r"Hopper-v5 needs the mujoco extra.*scripts/setup mujoco"):
        build(config_of("algo=sac", "env=hopper"))


@pytest.mark.slow
def test_a_mujoco_run_is_quiet_resumes_exactly_and_is_scored_with_no_display(monkeypatch):
    settings = "algo=sac", "env=half_cheetah"
    status, output = finish(start("train", *QUICK_CONTINUOUS, *settings, "run_dir=run"))
    assert (status, "WARNING" in output, [path.name for path in Path().iterdir()]) == (0, False, ["run"])
    assert_same_run(Path("run"), extended(*settings, first=320, then=640, base=QUICK_CONTINUOUS))
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MUJOCO_GL", "glfw")  # Which needs a display, whatever else is installed.
    status, output = finish(start("eval", "run"))
    assert status == 0
    assert all(words in output for words in ("Return:", "Video:   none", "libosmesa6"))


@probes.register(time_limit=5)
class Console(probes.Probe):
    """Shows a picture, alone or beside a number, and takes a Dict of Boxes."""

    action_space = spaces.Dict(lever=spaces.Box(2, 3, (2, 1)), wheel=spaces.Box(-9, 0, (), np.float64))

    def __init__(self, is_nested=False):
        picture = spaces.Box(0, 255, (36, 36, 3), np.uint8)
        self.observation_space = spaces.Dict(picture=picture, gear=spaces.Discrete(3)) if is_nested else picture

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample()


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        ("algo=sac", "env=gym", "env.id=Console-v0", "network=nature_cnn"),
        ("algo=td3", "env=gym", "env.id=Console-v0", "env.kwargs.is_nested=true"),
        ("algo=sac", "env=pendulum", "network=custom", "network._target_=probes:Recorded", "eval.sample=true"),
    ],
)
def test_images_dicts_and_a_users_network_train_and_resume_exactly(settings):
    settings += "algo.batch_size=8", "replay.capacity=200", "seeds=2", "steps=128", "eval.every=96", "log.every=32"
    assert_same_run(train(*settings).path, extended(*settings, first=96, then=128), seeds=2)


def test_an_actor_from_another_run_plays_from_the_first_step(monkeypatch):
    taken = []
    monkeypatch.setattr(Dial, "act", lambda self, action: (taken.append(round(action[0], 3)), (1.0, False))[1])
    settings = "algo=td3", *DIAL, *SMALL, "algo.noise=0", "steps=40", "algo.learning_starts=40", "eval.episodes=1"
    source = train(*settings, base=["device=cpu"]).path
    assert len(set(taken)) > 30
    taken.clear()
    train(*settings, f"init={source}", base=["device=cpu"])
    assert len(set(taken)) < 5  # The policy has one action, and rlx tries a few before a run.
