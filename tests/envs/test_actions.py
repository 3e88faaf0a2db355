import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from torch import distributions

import rlx
from rlx.cli.main import main
from rlx.envs.actions import ActionFormat

import composites
from helpers import (
    BRIEF,
    QUICK,
    QUICK_ON_POLICY,
    assert_same_run,
    config_of,
    extended,
    latest,
    parts_of,
    slow_but,
    train,
)


def env(name, *settings):
    return "env=gym", f"env.id=composites:{name}-v0", "env.workers=1", *settings


def test_a_row_has_the_choices_from_zero_and_then_the_continuous_numbers():
    form = ActionFormat(composites.Cockpit.action_space)
    (action,) = form.unpack(np.float32([[2, 0, 1, 4.5]]))
    assert form.space.contains(action)
    assert (action["gear"], action["helm"].tolist(), action["lamps"].tolist()) == (3, [4.5], [0, 1])
    assert form.rows([np.array([leaf]) for leaf in action.values()]).tolist() == [[2, 0, 1, 4.5]]


def test_a_combination_is_legal_where_all_its_choices_are():
    form = ActionFormat(spaces.MultiDiscrete([2, 3]))
    mask = np.array([[0, 1, 1, 0, 1]], bool)
    joint = form.mask_of_combinations(mask)
    assert form.combinations[joint[0]].tolist() == [[1, 0], [1, 2]]
    assert np.array_equal(form.mask_of_choices(joint), mask)


def test_a_nested_mask_may_leave_parts_out():
    form = ActionFormat(composites.Cockpit.action_space)
    assert form.flat_mask({"gear": [0, 1, 0], "helm": None}).tolist() == [0, 1, 0, 1, 1, 1, 1]


def test_the_distribution_of_several_parts_is_the_product_of_torchs():
    algorithm = parts_of("algo=ppo", *env("Cockpit")).algorithm
    space = algorithm.backend.networks[0].actor_critic.actions
    outputs, log_deviation = torch.randn(5, 8, generator=torch.Generator().manual_seed(0)), torch.tensor([-0.5])
    mask = torch.tensor([[1, 0, 1, 1, 1, 1, 1]] * 5).bool()
    ours = space.distribution(outputs, mask, log_deviation)
    action = ours.sample(torch.from_numpy(space.draw_noise(algorithm._streams, 5)[0]))
    logits = outputs[:, :7].masked_fill(~mask, -torch.inf).split([3, 2, 2], dim=1)
    theirs = [distributions.Categorical(logits=own) for own in logits]
    theirs.append(distributions.Normal(outputs[:, 7], log_deviation.exp()))
    assert (action[:, 0] != 1).all()
    torch.testing.assert_close(ours.log_prob(action), sum(d.log_prob(a) for d, a in zip(theirs, action.T, strict=True)))
    torch.testing.assert_close(ours.entropy(), sum(part.entropy() for part in theirs))


LEARNERS = [
    ("algo=ppo", *env("Cockpit")),
    ("algo=dqn", *env("Dials", "env.kwargs.mask=nested")),
    ("algo=ppo", *env("Dials")),
    ("algo=a2c", *env("Switches", "env.kwargs.count=12", "algo.lr=1e-2", "algo.gamma=0")),
    ("algo=reinforce_baseline", *env("Dials", "algo.lr=1e-2")),
    ("algo=actor_critic", *env("Switches", "algo.lr=1e-2", "algo.gamma=0")),
    ("algo=q_learning", *env("Dials", "algo.gamma=0")),
]


@pytest.mark.parametrize("settings", slow_but(LEARNERS[:1], LEARNERS))
def test_each_part_is_learned(settings):
    assert latest(*settings, "steps=16000", "eval.every=0")["eval/return"] > 3.7


CASES = [("algo=ppo", "Cockpit"), ("algo=dqn", "Dials"), ("algo=ppo", "Dials"), ("algo=ppo", "TwoBoxes")]


@pytest.mark.parametrize("case", slow_but(CASES[:2], CASES))
def test_it_resumes_and_the_exported_file_acts_as_the_policy_does(case, tmp_path):
    algo, name = case
    base = QUICK if algo == "algo=dqn" else QUICK_ON_POLICY
    run = train(algo, *env(name), base=base).path
    assert_same_run(run, extended(algo, *env(name), first=320, then=640, base=base))
    assert main(["export", str(run), "--out", str(tmp_path / "p.onnx")]) == 0

    session, policy = onnxruntime.InferenceSession(tmp_path / "p.onnx"), rlx.load_policy(run)
    played = getattr(composites, name)()
    for seed in range(6):
        observation, info = played.reset(seed=seed)
        action = policy(observation, info.get("action_mask"))
        assert played.action_space.contains(action)
        parts = policy.task.observations.parts
        inputs = {part.name: np.array([part.of(observation)], part.space.dtype) for part in parts}
        inputs |= {key: np.int8([mask]) for key, mask in info.items()}
        for part in policy.task.action_format.parts:
            np.testing.assert_allclose(session.run([part.name], inputs)[0][0], part.of(action), atol=1e-5)
        if name == "Dials":
            legal = policy.task.own_masks(info["action_mask"])
            assert np.array_equal(np.isfinite(session.run(["scores"], inputs)[0][0]), legal)


def test_an_action_stays_within_bounds_that_float32_cannot_hold():
    assert not train("algo=ppo", *env("Narrow"), "steps=32", base=QUICK_ON_POLICY).failures


def test_an_id_alone_gets_the_general_defaults():
    assert config_of("env.id=Acrobot-v1").algo == config_of("env=gym", "env.id=Acrobot-v1").algo != config_of().algo


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "name"), [("algo=dqn", "Dials"), ("algo=ppo", "Cockpit")])
def test_recorded_play_is_cloned(algo, name, tmp_path):
    teacher = train(algo, *env(name), "steps=16000", "eval.every=0", base=["device=cpu"]).path
    assert main(["record", str(teacher), "episodes=200", "--out", str(tmp_path / "play")]) == 0
    found = latest("algo=behavior_cloning", *env(name), f"algo.dataset={tmp_path / 'play'}", "steps=60000")
    assert found["eval/accuracy"] > 0.95
    assert found["eval/return"] > 3.6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (("algo=dqn", *env("Switches", "env.kwargs.count=11")), "more than 1,024 combinations. Use algo=ppo"),
        (("algo=dqn", *env("Cockpit")), "chooses among discrete actions.*Use algo=ppo"),
        (("algo=ppo", *env("Dials", "env.kwargs.mask=short")), "each part of its action, end to end: 8 in all"),
        (("algo=ppo", *env("Dials", "env.kwargs.mask=empty")), "no legal action for one of its parts"),
    ],
)
def test_what_cannot_be_chosen_is_refused(settings, message):
    with pytest.raises(rlx.UsageError, match=message):
        train(*settings, base=BRIEF)
