"""Recording play, and learning from recordings."""

import json
import shutil
import sys
import warnings
from pathlib import Path

import gymnasium
import h5py
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer

import probes
from helpers import BRIEF, QUICK_ATARI, assert_same_run, curve, extended, latest, probe, slow_but, train


def made_by_minari(env, policy, monkeypatch, episodes=40):
    """A data set that rlx had no part in. Returns its id."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("store").absolute()))
    buffers = []
    for seed in range(episodes):
        observations, steps = [env.reset(seed=seed)[0]], []
        while not steps or not any(steps[-1][2:]):
            observation, *outcome, _ = env.step(action := policy(env.unwrapped))
            observations.append(observation)
            steps.append((action, *outcome))
        columns = dict(zip(("actions", "rewards", "terminations", "truncations"), map(list, zip(*steps))))  # noqa: B905
        buffers.append(EpisodeBuffer(observations=observations, **columns))
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers("theirs-v0", buffers, env=env)
    return "theirs-v0"


def test_a_recording_is_a_minari_data_set_of_real_play(recording):
    episodes = list(minari.MinariDataset(recording / "data").iterate_episodes())
    assert len(episodes) == 12
    env = gymnasium.make("CartPole-v1")
    env.reset()
    env.unwrapped.state = episodes[0].observations[0].astype(float)
    steps = [env.step(action) for action in episodes[0].actions]
    np.testing.assert_allclose([step[0] for step in steps], episodes[0].observations[1:], atol=1e-4)
    assert [step[2] for step in steps] == episodes[0].terminations.tolist()


def test_cloning_learns_from_any_minari_data_set_with_offset_actions(monkeypatch):
    name = made_by_minari(gymnasium.make("Guess-v0"), lambda env: env.answer - 1, monkeypatch)
    found = latest("algo=behavior_cloning", *probe("Guess"), f"algo.dataset={name}", "steps=12800", "algo.lr=1e-2")
    assert found["eval/accuracy"] == found["eval/return"] == 1


def test_accuracy_is_measured_on_episodes_that_were_not_learned(monkeypatch):
    random = np.random.default_rng(0)
    name = made_by_minari(gymnasium.make("CartPole-v1"), lambda env: random.integers(2), monkeypatch, episodes=8)
    overfit = ("algo.held_out=0.5", "algo.lr=1e-2", "steps=1e5", "eval.every=0")
    found = latest("algo=behavior_cloning", f"algo.dataset={name}", *overfit)
    assert found["train/loss"] < 0.2
    assert found["eval/accuracy"] < 0.7


def test_cloning_continuous_actions(monkeypatch):
    name = made_by_minari(gymnasium.make("Aim-v0"), lambda env: np.array([12, -env.goal], np.float32), monkeypatch)
    found = latest("algo=behavior_cloning", *probe("Aim"), f"algo.dataset={name}", "steps=64000", "algo.lr=3e-3")
    assert found["eval/action_error"] < 0.2


@pytest.mark.parametrize("kind", ["nested", "pixels"])
def test_recorded_observations_come_back_exactly(kind, cli):
    task = (*probe("Guess"), f"env.kwargs.kind={kind}")
    assert cli("record", train(*task, "steps=8").path, "episodes=5", "--out", "set")[0] == 0
    stored = minari.MinariDataset("set/data")
    assert stored.observation_space == probes.Guess(kind).observation_space
    if kind == "pixels":
        assert set(np.unique(stored[0].observations)) == {0, 255}
    assert train("algo=behavior_cloning", *task, "algo.dataset=set", base=BRIEF).failures == {}


@pytest.mark.slow
def test_atari_play_is_recorded_and_pretrained_on(cli):
    atari = (*QUICK_ATARI, "env=breakout", "steps=16")
    assert cli("record", train(*atari).path, "--out", "set")[0] == 0
    assert "train/loss" in train(*atari, "algo.dataset=set", "algo.pretrain_updates=3").summaries[0]["latest"]
    assert_recovers("set")


def test_a_pretrained_network_plays_well_before_learning_from_its_own_play(monkeypatch):
    name = made_by_minari(gymnasium.make("Guess-v0"), lambda env: env.answer - 1, monkeypatch)
    settings = (*probe("Guess"), "steps=8", "eval.episodes=30", "algo.pretrain_updates=150")
    assert train(*settings).returns[0] < 1 == train(*settings, f"algo.dataset={name}").returns[0]


def test_a_pretrained_table_knows_the_experts_values(cli):
    expert = train("algo=value_iteration", "env=gridworld", "env.layout=jumps", base=()).path
    assert cli("record", expert, "episodes=40", "epsilon=0.5", "--out", "set")[0] == 0
    settings = ("algo=q_learning", "env=gridworld", "env.layout=jumps", "steps=1")
    assert latest(*settings, "algo.dataset=set")["value/error"] < 1 < 10 < latest(*settings)["value/error"]


def test_a_pretrained_run_resumes_exactly(recording):
    settings = ("algo=double_dqn", f"algo.dataset={recording}", "algo.pretrain_updates=20", "seeds=2")
    assert_same_run(train(*settings).path, extended(*settings, first=320, then=640), seeds=2)


@pytest.mark.parametrize("algo", ["behavior_cloning", "dqn"])
def test_a_data_set_that_does_not_fit_is_refused_with_both_spaces(algo, recording, cli):
    status, output = cli("train", f"algo={algo}", "env=acrobot", f"algo.dataset={recording}")
    assert status == 2
    assert all(words in output for words in ("(4,)", "(6,)", "Discrete(2)", "Discrete(3)"))
    assert not Path("outputs").exists()


@pytest.mark.parametrize(("dataset", "words"), [("null", "rlx record"), ("nowhere", "neither"), (".", "neither")])
def test_a_missing_data_set_is_named(dataset, words, cli, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("store").absolute()))
    status, output = cli("train", "algo=behavior_cloning", f"algo.dataset={dataset}")
    assert (status, words in output) == (2, True)


def test_recording_overwrites_nothing(recording, cli):
    before = (recording / "data/main_data.hdf5").read_bytes()
    assert cli("record", recording.parent / "run", "--out", recording)[0] == 2
    assert (recording / "data/main_data.hdf5").read_bytes() == before


def refusal(cli, folder):
    status, output = cli("train", "algo=behavior_cloning", "env=cartpole", f"algo.dataset={folder}")
    assert (status, output.count("\n"), Path("outputs").exists()) == (2, 1, False)
    return output


def copy_with_metadata(recording, **changes):
    file = shutil.copytree(recording, Path("copy")) / "data/metadata.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    return "copy"


@pytest.mark.parametrize(
    ("column", "damage", "words"),
    [
        ("observations", lambda rows: rows[:-1], "observations, where its"),
        ("observations", lambda rows: rows[:, :2], "shape (2,), not (4,)"),
        ("observations", lambda rows: rows + np.inf, "inf at step 0"),
        ("actions", lambda rows: rows[1:], "actions, where its"),
        ("actions", lambda rows: rows * 0 + 2, "2 at step 0, which is outside Discrete(2)"),
        ("actions", lambda rows: rows * 0 - 1, "outside"),
        ("actions", lambda rows: rows * 0 + 0.5, "outside"),
        ("rewards", lambda rows: rows * np.nan, "nan at step 0"),
        ("rewards", lambda rows: rows[:0], "its 0 rewards"),
        ("terminations", lambda rows: rows[-1:], "1 terminations"),
        ("truncations", lambda rows: None, "truncations"),
    ],
)
def test_a_malformed_episode_is_named(column, damage, words, recording, cli):
    with h5py.File(shutil.copytree(recording, Path("copy")) / "data/main_data.hdf5", "a") as file:
        if (rows := damage(file["episode_3"].pop(column)[()])) is not None:
            file["episode_3"][column] = rows
    output = refusal(cli, "copy")
    assert "Episode 3 of" in output
    assert words in output


def test_the_largest_float_is_an_infinite_bound(recording):
    high = np.nan_to_num(gymnasium.make("CartPole-v1").observation_space.high)
    space = minari.serialization.serialize_space(gymnasium.spaces.Box(-high, high))
    folder = copy_with_metadata(recording, observation_space=space)
    assert train("algo=behavior_cloning", f"algo.dataset={folder}", base=BRIEF).failures == {}


def test_the_package_that_arrow_needs_is_named(recording, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pyarrow is not installed" in refusal(cli, copy_with_metadata(recording, data_format="arrow"))


def test_minari_recovers_the_environment_of_a_recording(recording):
    stored = minari.MinariDataset(recording / "data")
    spec = stored.recover_environment().spec
    assert (stored.spec.dataset_id, spec.id, spec.max_episode_steps) == ("set-v0", "CartPole-v1", 500)


@pytest.mark.parametrize(
    "settings",
    [
        ("algo=q_learning", "env=gridworld", "env.size=3"),
        ("algo=q_learning", "env=mdp", "env.file=one.yaml"),
        ("algo=q_learning", "env=frozen_lake", "env.kwargs.map_name=8x8"),
        ("algo=ppo", "env=tic_tac_toe"),
        ("algo=ppo", *probe("Aim")),
    ],
)
def test_any_kind_of_environment_is_recovered(settings, cli):
    Path("one.yaml").write_text("{start: a, transitions: {a: {stay: {to: a}}}}")
    assert cli("record", train(*settings, "steps=8", base=BRIEF).path, "max_steps=5", "--out", "set")[0] == 0
    assert_recovers("set")


def assert_recovers(folder):
    stored = minari.MinariDataset(f"{folder}/data")
    with stored.recover_environment() as env:
        assert (env.observation_space, env.action_space) == (stored.observation_space, stored.action_space)
        observation, info = env.reset(seed=0)
        assert observation in env.observation_space
        action = info["action_mask"].argmax() if "action_mask" in info else stored[0].actions[0]
        assert env.step(action)[0] in env.observation_space


def test_a_recording_among_minaris_own_has_its_path_as_its_id(recording, cli, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("store").absolute()))
    status, output = cli("record", recording.parent / "run", "--out", "store/mine/expert")
    assert (status, "expert-v0" in output, Path("store/mine").exists()) == (2, True, False)
    assert cli("record", recording.parent / "run", "--out", "store/mine/pole/expert-v1")[0] == 0
    assert list(minari.list_local_datasets()) == ["mine/pole/expert-v1"]
    assert minari.namespace.list_local_namespaces() == ["mine", "mine/pole"]
    assert minari.load_dataset("mine/pole/expert-v1").spec.namespace == "mine/pole"


def aiming(monkeypatch):
    """Perfect play, in the environment's own units."""
    name = made_by_minari(gymnasium.make("Aim-v0"), lambda env: np.array([12, -env.goal], np.float32), monkeypatch)
    return *probe("Aim"), f"algo.dataset={name}", "network.hidden=[16]", "algo.batch_size=16", "env.num_envs=4"


@pytest.mark.parametrize("algo", slow_but(["td3"], ["td3", "sac", "ddpg"]))
def test_a_pretrained_actor_acts_as_the_expert_from_its_first_step(algo, monkeypatch):
    settings = f"algo={algo}", *aiming(monkeypatch), "steps=40", "algo.learning_starts=40", "algo.actor_lr=1e-2"
    settings += "algo.imitation_weight=1e3", *["algo.temperature=1e-2" if algo == "sac" else "algo.noise=0.01"]
    pretrained, not_pretrained = (latest(*settings, f"algo.pretrain_updates={count}") for count in (600, 0))
    assert pretrained["eval/return"] > -20 > -100 > not_pretrained["eval/return"]
    assert algo == "sac" or pretrained["train/return"] > -20  # No random play comes first.


@pytest.mark.slow
def test_a_delayed_actor_learns_from_both_its_own_play_and_the_experts_and_resumes_exactly(monkeypatch):
    settings = "algo=td3", *aiming(monkeypatch), "algo.pretrain_updates=9", "seeds=2"
    straight = train(*settings).path
    assert_same_run(straight, extended(*settings, first=320, then=640), seeds=2)
    assert all(640 in curve(straight, f"train/{name}") for name in ("actor_loss", "imitation_error"))
