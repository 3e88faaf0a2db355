"""Users' environments, networks and configs, from training through to export."""

import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import rlx
from rlx.config.catalog import Catalog
from rlx.config.compose import compose
from rlx.config.validate import check_config
from rlx.run.build import build

import probes
from helpers import (
    QUICK,
    QUICK_ATARI,
    QUICK_ON_POLICY,
    advanced,
    curve,
    finish,
    habit,
    parts_of,
    probe,
    stack_of,
    start,
    train,
)

CUSTOM = ("network=custom", "network._target_=probes:Regularised")


def onnx_inputs(observations):
    if isinstance(observations[0], dict):
        pairs = [observation["pair"] for observation in observations]
        return {
            "observation.noise": np.array([observation["noise"] for observation in observations]),
            **{f"observation.pair.{index}": np.array([pair[index] for pair in pairs]) for index in (0, 1)},
        }
    return {"observation": np.array(observations)}


@pytest.mark.parametrize(
    ("kind", "network"),
    [
        ("offset", "mlp"),
        ("nested", "mlp"),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in [("bool_image", "mlp"), ("pixels", "nature_cnn")]),
    ],
)
def test_each_kind_of_space_is_learned_and_exported(kind, network, cli):
    learning = ("algo.n_step=2", "replay=prioritized", "algo.lr=2e-3", "algo.batch_size=16", "network.hidden=[32]")
    learning += ("algo.normalise_returns=false",)  # Outputs need then grow to 1, in these few updates.
    result = train(
        *probe("Guess"), f"env.kwargs.kind={kind}", f"network={network}", *learning, "steps=1200", "eval.episodes=20"
    )
    assert result.returns == {0: 1}
    assert cli("export", result.path, "--out", "policy.onnx")[0] == 0

    env, observations, answers = probes.Guess(kind), [], []
    for seed in range(7):
        observations.append(env.reset(seed=seed)[0])
        answers.append(env.answer - 1)
    assert list(map(rlx.load_policy(result.path), observations)) == answers
    session = onnxruntime.InferenceSession("policy.onnx")
    for size in (1, 7):
        assert session.run(["action"], onnx_inputs(observations[:size]))[0].tolist() == answers[:size]


def test_the_export_obeys_an_action_mask(cli):
    run = train(*probe("Forbidden")).path
    assert cli("export", run)[0] == 0
    inputs = {"observation": np.ones((3, 1), np.float32), "action_mask": np.eye(3, dtype=np.int8)}
    assert onnxruntime.InferenceSession(run / "seed_0/policy_last.onnx").run(["action"], inputs)[0].tolist() == [
        0,
        1,
        2,
    ]
    policy = rlx.load_policy(run)
    assert [policy([1], mask) for mask in np.eye(3)] == [0, 1, 2]
    with pytest.raises(rlx.UsageError, match="action_mask"):
        policy([1])


def test_an_export_that_differs_is_not_written(cli, monkeypatch):
    run = train().path
    monkeypatch.setattr("rlx.inference.export._Standalone.forward", lambda self, inputs: self.actor(2 * inputs[0]))
    status, output = cli("export", run)
    assert (status, "differs from the policy" in output) == (2, True)
    assert not list(run.rglob("*.onnx"))


def test_an_atari_run_is_recorded_in_colour_scored_against_humans_and_exported(cli):
    run = train(*QUICK_ATARI, "env=pong", "steps=96").path
    status, output = cli("eval", run)
    assert (status, "human" in output) == (0, True)
    video = Image.open(run / "seed_0/video_last.gif")
    assert (video.size, video.n_frames > 10) == ((160, 210), True)
    assert "uint8[batch, 4, 84, 84]" in cli("export", run)[1]


def test_batch_norm_and_dropout_behave():
    algorithm = advanced(parts_of(*QUICK, *CUSTOM, "seeds=2", "algo.target_every=40").algorithm, 200)
    online, target = stack_of(algorithm).by_name(), stack_of(algorithm, "target").by_name()
    torch.testing.assert_close(online, target, atol=0, rtol=0)
    assert online["features.torso.layers.1.num_batches_tracked"].tolist() == [17, 17]
    assert not torch.equal(*online["features.torso.layers.1.running_mean"])

    observations = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    kept = observations.copy()
    assert np.array_equal(algorithm.act(observations, None), algorithm.act(observations, None))
    assert np.array_equal(observations, kept)


def test_a_run_leaves_torchs_stream_and_threads_as_it_found_them():
    before = torch.get_rng_state()
    train(*CUSTOM, "threads=2")
    assert (torch.equal(torch.get_rng_state(), before), torch.get_num_threads()) == (True, 1)


@pytest.mark.slow
def test_own_modules_and_configs_work_from_another_directory(monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    for folder in ("project/configs/env", "project/configs/network", "elsewhere"):
        Path(folder).mkdir(parents=True)
    shutil.copy(probes.__file__, "project/mine.py")
    Path("project/configs/env/guess.yaml").write_text("defaults: [gym, _self_]\nid: mine:Guess-v0\n")
    Path("project/configs/network/small.yaml").write_text("_target_: mine:Regularised\nwidth: 8\n")
    overrides = ("--config-dir", "configs", "env=guess", "network=small", "seeds=2", "run_dir=run")
    for directory, arguments in [
        ("project", ("train", *QUICK, *overrides)),
        ("elsewhere", ("eval", "../project/run/seed_1", "checkpoint=best")),
        ("elsewhere", ("export", "../project/run")),
    ]:
        status, output = finish(start(*arguments, cwd=directory))
        assert status == 0, output
    assert Path("project/run/seed_1/video_best.gif").exists()
    assert Path("project/run/seed_0/policy_last.onnx").exists()


def own_algo(content):
    Path("configs/algo").mkdir(parents=True, exist_ok=True)
    Path("configs/algo/mine.yaml").write_bytes(content)
    return build(check_config(compose(["algo=mine"], Catalog(Path("configs"))))).config


OWN_ALGO = "# @package _global_\ndefaults: [double_dqn, _self_]\n\nalgo:\n  lr: 7e-4\n  learning_starts: 1e3\n"


@pytest.mark.parametrize(
    "saved",
    [
        OWN_ALGO,
        OWN_ALGO.replace("\n", "\r\n"),
        "\ufeff" + OWN_ALGO,
        "\n\n" + OWN_ALGO,
        "---\n" + OWN_ALGO,
        "defaults: [double_dqn, _self_]\nlr: 7e-4\nlearning_starts: 1_000",
    ],
)
def test_an_own_config_beats_the_tuned_numbers_however_it_is_saved(saved):
    algo = own_algo(saved.encode()).algo
    assert (algo["lr"], algo["learning_starts"], algo["double"]) == (7e-4, 1000, True)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (OWN_ALGO.replace("lr:", "lrr:"), "Did you mean algo.lr?"),
        (OWN_ALGO.replace("  lr", "\tlr"), "mine.yaml"),
        (OWN_ALGO.replace("# @package _global_\n", ""), "@package _global_"),
    ],
)
def test_a_mistake_in_an_own_config_is_named(content, words):
    with pytest.raises(rlx.UsageError, match=words):
        own_algo(content.encode())


def test_an_own_config_with_a_built_in_name_is_not_silently_ignored(cli):
    Path("configs/algo").mkdir(parents=True)
    Path("configs/algo/dqn.yaml").write_text("lr: 1")
    assert "name of a built-in config" in cli("train", "--config-dir", "configs")[1]


def test_best_is_the_policy_of_the_best_evaluation(cli):
    run = train("eval.every=80", "eval.max_steps=null").path
    returns = curve(run, "eval/return")
    best_step = max(returns, key=lambda step: (returns[step], step))
    policy = rlx.load_policy(run, checkpoint="best")
    assert policy.step == best_step
    again = policy.parts.evaluator(policy.parts.algorithm.act, [0], best_step)
    assert again.returns.mean() == returns[best_step]

    assert cli("eval", run, "checkpoint=best", "episodes=30", "video=false")[0] == 0
    result = json.loads((run / "seed_0/eval_best.json").read_text())
    assert len(result["returns"]) == 30
    assert result["low"] < result["mean"] == pytest.approx(np.mean(result["returns"]))
    assert "has no seed=5" in cli("eval", run, "seed=5")[1]


def test_the_python_api_trains_and_plays():
    policy = rlx.load_policy(train("env=gym", "env.id=Blackjack-v1", "seeds=2").path, seed=1)
    env = gymnasium.make("Blackjack-v1")
    assert env.action_space.contains(policy(env.reset(seed=0)[0]))
    assert isinstance(policy.module, torch.nn.Module)


def test_whole_number_actions_are_exported_as_the_environment_takes_them(cli):
    run = train("algo=ppo", *habit("WholeDial"), "steps=1600", base=QUICK_ON_POLICY).path
    assert "action, int64" in cli("export", run, "--out", "policy.onnx")[1]
    (action,) = onnxruntime.InferenceSession("policy.onnx").run(
        ["action"], {"observation": np.ones((1, 1), np.float32)}
    )
    assert (action.dtype, action.tolist()) == (np.int64, [rlx.load_policy(run)([1]).tolist()])


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param(("algo=fast_dqn", "env=pong"), marks=pytest.mark.slow),
        ("network=resnet", "network.channels=4", *probe("Guess"), "env.kwargs.kind=pixels"),
    ],
)
def test_the_other_built_in_networks_export(overrides, cli):
    status, output = cli("export", train(*overrides, "steps=16", "env.num_envs=2").path)
    assert status == 0, output


def test_an_environment_that_cannot_draw_still_gets_its_score(cli):
    status, output = cli("eval", train(*habit("Blind")).path)
    assert (status, "Return:" in output) == (0, True)
    assert output.splitlines()[-1].startswith("Video:   none. habits:Blind-v0 cannot draw its frames: RuntimeError")
