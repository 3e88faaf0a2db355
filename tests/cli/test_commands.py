import os
import pty
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import torch
import yaml
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.hparams import plugin_data_pb2

from rlx.cli.main import COMMANDS
from rlx.config.catalog import GROUPS, Catalog
from rlx.run.storage.folder import create_folder

from helpers import QUICK, config_of, curve, event_curve, events, probe, summary, train

MISTAKES = [
    ("algo=double_dqm", "Did you mean double_dqn?"),
    ("algo=DQN", "Did you mean dqn?"),
    ("+env=Pong", "Did you mean pong?"),
    ("env=atari env.game=seaqest", "Did you mean seaquest?"),
    ("env=atari env.game=warlords", "no one-player version"),
    ("env=atari", "Add env.game="),
    ("env=gym env.id=CartPol-v1", "Did you mean CartPole-v1?"),
    ("env=gym env.id=ALE/Pong-v5", "env=atari"),
    ("env=gym env.id=nowhere:Thing-v0", "No module named 'nowhere'"),
    ("env.kwargs.gravty=1", "gravty"),
    ("algo.lrr=1", "Did you mean algo.lr?"),
    ("+algo.lrr=1", "Did you mean algo.lr?"),
    ("++algo.epsilon.ends=1", "Did you mean algo.epsilon.end?"),
    ("lr=1", "Did you mean algo.lr?"),
    ("algorithm=dqn", "Did you mean algo?"),
    ("+evl.every=1", "Did you mean eval.every?"),
    ("replay.alpha=1", "replay=prioritized or replay=rank"),
    ("algo.gamma=1.5", "algo.gamma=1.5 is not allowed: it should be less than or equal to 1"),
    ("algo.lr=nan", "finite"),
    ("algo.lr=0", "greater than 0"),
    ("algo.n_step=2.5", "integer"),
    ("algo.loss=l2", "'huber' or 'squared'"),
    ("algo.epsilon=high", "algo.epsilon.start, algo.epsilon.end, algo.epsilon.steps"),
    ("eval=3", "eval.every, eval.episodes"),
    ("algo.learning_rate=0.01", "Did you mean algo.lr?"),
    ("algo.buffer_size=100", "Did you mean replay.capacity?"),
    ("env=atari env.game=Pong-v4", "skips a random number of frames"),
    ("env=atari env.game=Pong-v5", "Gymnasium has no id"),
    ("network.hidden=[1000000,1000000]", "Lower network.hidden"),
    ("network.hidden=[50000,50000] seeds=100", "Lower network.hidden"),
    ("algo.batch_size=1e9", "Lower algo.batch_size"),
    ("algo=alphazero env=go algo.batch_size=1e9", "Lower algo.batch_size"),
    ("env.num_envs=1e9", "Lower env.num_envs"),
    ("steps=many", "steps=many is not allowed"),
    ("algo.epsilon.decay=multiplicative algo.epsilon.end=0", "above 0"),
    ("algo=naive_dqn algo.double=true", "algo.target=periodic"),
    ("network.hidden=64", "such as [64,64]"),
    ("network.hidden=[64,0]", "network.hidden"),
    ("steps=0", "steps=0 is not allowed"),
    ("seeds=1e9", "less than or equal to 10000"),
    ("algo.lr=1,2", "Add -m"),
    ("algo.lr", "key=value"),
    ("env=gym env.id=Pendulum-v1", "discrete actions"),
    ("env=gym env.id=probes:Wordy-v0", "Text"),
    ("network=nature_cnn", "Use network=mlp"),
    ("network=custom network._target_=probes:NotFlat", "(batch, features)"),
    ("network=custom network._target_=os:getcwd", "must be a subclass"),
    ("reward.potential=probes:missing", "cannot be imported"),
    ("env=pong replay.capacity=1e9", "needs 7,071.0 GB"),
    ("replay.capacity=2 algo.n_step=5", "Raise it"),
    ("hydra.run.dir=here", "Use run_dir="),
    ("device=gpu", "Did you mean"),
    ("hydra/launcher=submitit_slurm", "Add -m"),
    *[("device=cuda", "Use device=cpu")] * (not torch.cuda.is_available()),
]


@pytest.mark.parametrize(("overrides", "words"), MISTAKES)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(overrides, words, cli):
    status, output = cli("train", *overrides.split())
    assert words in output
    assert (status, output.count("\n")) == (2, 1)
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("Box2D", "train env=lunar_lander", "box2d"),
        ("optuna", "train -m hydra/sweeper=optuna", "optuna"),
    ],
)
def test_a_missing_extra_is_named(module, arguments, extra):
    code = f"import sys; sys.modules['{module}'] = None; from rlx.cli.main import main; sys.exit(main())"
    result = subprocess.run([sys.executable, "-c", code, *arguments.split()], capture_output=True, text=True)
    assert (result.returncode, f'pip install ".[{extra}]"' in result.stderr) == (2, True)


def test_a_folder_in_use_is_left_alone(cli):
    run = train().path
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("precious")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert "already holds a run" in cli("train", f"run_dir={run}")[1]
    assert "in use by other files" in cli("train", "run_dir=mine")[1]
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_too_little_disk_is_found_before_training(cli, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: type("Usage", (), {"free": 1000}))
    assert "Checkpoints will need" in cli("train")[1]
    assert not any(Path().iterdir())


def test_help_and_list_do_not_import_torch():
    commands = [["--help"], ["list"], *([command, "--help"] for command in COMMANDS)]
    code = (
        "import contextlib, sys; from rlx.cli.main import main\n"
        f"for command in {commands}:\n"
        "    with contextlib.suppress(SystemExit): main(command)\n"
        "assert not {'torch', 'numpy', 'hydra'} & set(sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(f"  {name} " in output for group in GROUPS for name in Catalog().options(group))


@pytest.mark.parametrize("steps", ["1e6", "1_000_000", "1000000.0"])
def test_numbers_as_people_type_them(steps):
    assert config_of(f"steps={steps}").steps == 1_000_000


def test_the_environment_picks_the_network_the_algorithm_the_replay_and_the_command_line_wins():
    assert config_of("algo=naive_dqn", "env=pong").names.items() >= {"network": "small_cnn", "replay": "none"}.items()
    config = config_of("algo=naive_dqn", "env=pong", "network=mlp", "replay=rank", "algo.lr=0.5", "env.num_envs=3")
    assert (config.names["network"], config.names["replay"]) == ("mlp", "rank")
    assert (config.algo["lr"], config.env["num_envs"]) == (0.5, 3)


def test_two_runs_in_one_second_get_two_folders():
    assert len({create_folder(None, "a/b") for _ in range(3)}) == len(list(Path("outputs").iterdir())) == 3


def test_a_run_says_where_it_is_and_records_how_it_was_made(cli, monkeypatch):
    monkeypatch.setattr("rlx.run.logs.progress._SECONDS_BETWEEN_LINES", 0)
    status, output = cli("train", *QUICK, "run_dir=my runs/é (1)")
    assert status == 0
    assert "tensorboard --logdir 'my runs/é (1)'" in output
    assert "steps/s" in output and " left  return " in output and "\r" not in output
    config = yaml.safe_load(Path("my runs/é (1)/config.yaml").read_text())
    assert (config["threads"], config["about"]["versions"]["torch"]) == (1, metadata.version("torch"))


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "rlx", "train", *QUICK, "steps=20000", "eval.every=0"]
    subprocess.run(["stty", "cols", "100", "rows", "20"], stdin=theirs, check=True)
    process = subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL)
    os.close(theirs)
    shown = b""
    while b"%|" not in shown or b"return" not in shown:
        shown += os.read(ours, 1000)
    process.terminate()
    process.wait()
    os.close(ours)
    assert b"steps/s" in shown and b"\r" in shown


def test_each_seed_is_one_tensorboard_run_with_its_hyperparameters_and_the_csvs_scalars():
    run = train("seed=3", "seeds=2", "algo.lr=0.004").path
    assert {file.parent.name for file in run.glob("*/events.*")} == {"seed_3", "seed_4"}
    values = {value.tag: value for event in events(run / "seed_4") for value in event.summary.value}
    content = values["_hparams_/session_start_info"].metadata.plugin_data.content
    hparams = plugin_data_pb2.HParamsPluginData.FromString(content).session_start_info.hparams
    assert (hparams["algo"].string_value, hparams["seed"].number_value, hparams["algo.lr"].number_value) == (
        "dqn",
        4,
        0.004,
    )
    layout = layout_pb2.Layout.FromString(values["custom_scalars__config__"].tensor.string_val[0])
    assert "predicted|realised" in layout.category[0].chart[0].multiline.tag[0]
    assert "perf/steps_per_second" in values
    assert dict(event_curve(run / "seed_4", "train/td_error")) == pytest.approx(curve(run, "train/td_error", 4))


def test_each_seed_ends_at_its_own_episode_budget():
    budget = ("steps=null", "episodes=12", "env.num_envs=1", "eval.every=0")
    run = train(*budget, "seeds=3").path
    ends = [summary(run, seed) for seed in range(3)]
    assert [(end["status"], end["episodes"]) for end in ends] == [("finished", 12)] * 3
    assert len({end["steps"] for end in ends}) > 1
    for end in ends:
        alone = summary(train(*budget, f"seed={end['seed']}").path, end["seed"])
        assert (end["steps"], end["latest"]["eval/return"]) == (alone["steps"], alone["latest"]["eval/return"])
        assert list(curve(run, "eval/return", end["seed"])) == [end["steps"]]


def test_a_run_stops_once_every_seed_has_reached_the_target_return(cli):
    settings = ("algo=q_learning", "env=gridworld", "seeds=3", "eval.every=50", "stop_at_return=-3", "run_dir=run")
    status, output = cli("train", *settings)
    firsts = [min(step for step, x in curve("run", "eval/return", seed).items() if x >= -3) for seed in range(3)]
    assert [summary("run", seed)["reached"]["step"] for seed in range(3)] == firsts
    assert min(firsts) < max(firsts) == summary("run")["steps"]
    assert (status, f"Seed 0 reached stop_at_return at step {firsts[0]:,}, after" in output) == (0, True)


def test_a_budget_in_minutes_ends_a_run():
    (result,) = train("steps=1e9", "minutes=0.005", "eval.every=0").summaries
    assert (result["status"], result["seconds"] >= 0.3, result["steps"] < 1e9) == ("finished", True, True)


def test_above_100_seeds_share_one_folder_and_log_their_mean(cli):
    result = train(*probe("Guess"), "seeds=101", "steps=16", "network.hidden=[4]")
    assert [path.name for path in result.path.glob("seed*")] == ["seeds"]
    assert event_curve(result.path / "seeds", "eval/return") == [(16, pytest.approx(result.objective))]
    assert "101/101" in cli("compare", result.path)[1]
    assert cli("eval", result.path, "seed=100", "video=false")[0] == 0
