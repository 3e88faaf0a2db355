import errno
import json
import pickle
import signal
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml

import rlx
from rlx.envs.adapters.atari import AtariSimulator
from rlx.run.loop import Loop
from rlx.run.storage import archive
from rlx.run.storage.folder import sole_writer

from helpers import (
    QUICK,
    QUICK_ATARI,
    assert_same_run,
    curve,
    finish,
    horizons,
    probe,
    start,
    summary,
    train,
    wait_until,
)

CUSTOM = ("network=custom", "network._target_=probes:Regularised")


class Death(BaseException):
    """Nothing catches this, so like SIGKILL it gives the run no chance to save."""


def die_in(monkeypatch, owner, method, call, *overrides):
    """Train until the `call`-th call of a method has returned."""
    original, calls = getattr(owner, method), []

    def fatal(*arguments, **options):
        result = original(*arguments, **options)
        calls.append(1)
        if len(calls) == call:
            raise Death
        return result

    with monkeypatch.context() as patch, pytest.raises(Death):
        patch.setattr(owner, method, fatal)
        train(*overrides, "run_dir=killed")


@pytest.mark.parametrize(
    "overrides",
    [
        ("replay=prioritized", "algo.n_step=3", "replay.capacity=200"),
        ("replay=rank", "algo.target=average", "env=lunar_lander"),
        ("env=gym", "env.id=Taxi-v4", "env.time_limit=30"),
        CUSTOM,
        ("network=custom", "network._target_=probes:Recorded"),
        pytest.param(
            (
                *QUICK_ATARI,
                "env=breakout",
                "replay=prioritized",
                "env.sticky_actions=0.25",
                "env.time_limit=45",
                "replay.capacity=200",
            ),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_run_killed_mid_episode_resumes_as_if_it_had_not_been(overrides, monkeypatch):
    monkeypatch.setattr(AtariSimulator, "steps_between_seeds", 100)  # So that both kinds of reset are replayed.
    overrides = (*overrides, "seeds=2", "checkpoint.every=140")
    straight = train(*overrides)
    die_in(monkeypatch, Loop, "_log", 3, *overrides)
    assert max(curve("killed", "train/epsilon")) == 480  # Past the checkpoint, at 420.
    rlx.resume("killed", quiet=True)
    assert_same_run(straight.path, "killed", seeds=2)


@pytest.mark.parametrize(
    ("owner", "method", "call"),
    [(Loop, "_log", 1), (np.lib.format, "write_array", 150), (archive.Path, "replace", 6), (Loop, "_evaluate", 2)],
)
def test_death_before_the_first_checkpoint_during_a_save_or_at_the_very_end(owner, method, call, monkeypatch):
    straight = train("checkpoint.every=200")
    die_in(monkeypatch, owner, method, call, "checkpoint.every=200")
    rlx.resume("killed", quiet=True)
    assert_same_run(straight.path, "killed")


def test_real_signals():
    overrides = (*QUICK, "seeds=2", "replay=prioritized", "steps=12000", "eval.every=2000", "checkpoint.every=400")

    def checkpoints(pattern):
        return {path.name for path in Path("run/checkpoints").glob(pattern)}

    process = start("train", *overrides, "run_dir=run")
    wait_until(lambda: checkpoints("*.npz") and checkpoints("*.partial"), process)
    process.kill()
    finish(process)
    for number in (signal.SIGINT, signal.SIGTERM):
        before, process = checkpoints("*.npz"), start("resume", "run")
        wait_until(lambda: len(checkpoints("*.npz") - before) == 2, process)  # noqa: B023
        process.send_signal(number)
        status, output = finish(process)
        assert (status, summary("run")["status"]) == (128 + number, "interrupted")
        assert "rlx resume run" in output and "Traceback" not in output
        assert f"step_{summary('run')['steps']}.npz" in checkpoints("*.npz")
    rlx.resume("run", quiet=True)
    assert_same_run(train(*overrides).path, "run", seeds=2)


def test_five_resumptions_change_no_setting_and_never_raise_epsilon():
    run = train("steps=160", "algo.epsilon.steps=700").path
    before = yaml.safe_load((run / "config.yaml").read_text())
    for steps in range(320, 961, 160):
        rlx.resume(run, f"steps={steps}", quiet=True)
    after = yaml.safe_load((run / "config.yaml").read_text())
    assert {key for key in before if before[key] != after[key]} == {"steps", "overrides"}
    assert (after["steps"], after["overrides"][-1]) == (960, "steps=960")
    assert curve(run, "train/epsilon") == curve(train("steps=960", "algo.epsilon.steps=700").path, "train/epsilon")


def test_each_override_is_applied_or_refused_by_name(cli):
    run = train().path
    config = (run / "config.yaml").read_text()
    for override, words in [
        ("algo.lr=1", "algo.lr cannot change"),
        ("env=pong", "env cannot change"),
        ("step=900", "Did you mean steps?"),
        ("steps=100", "below the 640 steps already done"),
        ("eval.every=-1", "eval.every=-1 is not allowed"),
    ]:
        status, output = cli("resume", run, override)
        assert (status, words in output, (run / "config.yaml").read_text()) == (2, True, config)
    assert "nothing left to do" in cli("resume", run)[1]
    assert cli("resume", run, "steps=8e2", "eval.every=80")[0] == 0
    assert list(curve(run, "eval/return")) == [320, 640, 720, 800]


def test_an_environment_that_cannot_be_replayed_goes_on_from_fresh_episodes(cli):
    run = train(*probe("Unseedable")).path
    status, output = cli("resume", run, "steps=800")
    assert (status, summary(run)["steps"]) == (0, 800)
    assert "goes on from fresh episodes" in output


def damage(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)


@pytest.mark.parametrize("harm", [damage, lambda path: path.write_bytes(path.read_bytes()[:999])])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(harm, cli, monkeypatch):
    die_in(monkeypatch, Loop, "_log", 3, "checkpoint.every=200")
    harm(Path("killed/checkpoints/step_400.npz"))
    status, output = cli("resume", "killed")
    assert status == 0
    assert "step_400.npz is damaged" in output and "from step 200" in output
    assert_same_run(train().path, "killed")


def test_a_damaged_only_checkpoint_is_refused_and_loses_nothing_more(cli):
    run = train().path
    damage(run / "checkpoints/step_640.npz")
    metrics = (run / "seed_0/metrics.csv").read_text()
    status, output = cli("resume", run, "steps=800")
    assert (status, "is damaged" in output) == (2, True)
    assert (run / "seed_0/metrics.csv").read_text() == metrics
    assert cli("eval", run, "video=false")[0] == 0


def test_a_full_disk_leaves_the_last_checkpoint_usable(cli, monkeypatch):
    run = train(*horizons(*QUICK), "steps=320").path

    def fail(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np.lib.format, "write_array", fail)
        status, output = cli("resume", run, "steps=640")
    assert (status, "No space left on device" in output) == (2, True)
    assert [path.name for path in (run / "checkpoints").iterdir()] == ["step_320.npz"]
    assert cli("resume", run)[0] == 0
    assert_same_run(train().path, run)


def test_two_processes_cannot_write_one_run():
    run = train().path
    with sole_writer(run):
        status, output = finish(start("resume", run, "steps=800"))
    assert (status, "Another process is writing" in output) == (2, True)


def rewrite(path, change):
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile(path, "w") as file:
        for name, content in members.items():
            file.writestr(name, change(name, content))


def test_a_newer_format_gets_one_line(cli):
    run = train().path
    newer = json.dumps({"format": archive.FORMAT + 1, "content": {}})
    rewrite(run / "checkpoints/step_640.npz", lambda name, content: newer if name == "index.json" else content)
    status, output = cli("resume", run, "steps=800")
    assert (status, output.count("\n"), "Upgrade rlx" in output) == (2, 1, True)


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("mark"),)


def test_loading_never_unpickles(cli):
    run = train().path
    np.save("payload.npy", np.array([LeavesAMark()]), allow_pickle=True)
    payload = Path("payload.npy").read_bytes()
    for file in (run / "checkpoints/step_640.npz", run / "seed_0/policy_last.npz"):
        rewrite(file, lambda name, content: content if name == "index.json" else payload)
    (run / "seed_0/policy_best.npz").write_bytes(pickle.dumps(LeavesAMark()))
    commands = [("resume", run, "steps=800"), ("eval", run), ("eval", run, "checkpoint=best")]
    assert [cli(*command)[0] for command in commands] == [2, 2, 2]
    assert not Path("mark").exists()


@pytest.mark.parametrize("command", ["resume", "eval", "export", "compare"])
@pytest.mark.parametrize("path", [".", "nowhere"])
def test_a_path_that_is_no_run_gets_one_line(command, path, cli):
    status, output = cli(command, path)
    assert (status, output.count("\n")) == (2, 1)
    assert " run" in output
    assert not any(Path().iterdir())


def test_by_default_checkpoints_come_with_time(monkeypatch):
    monkeypatch.setattr("rlx.run.storage.checkpoints._LEAST_SECONDS_BETWEEN", 0)
    monkeypatch.setattr("rlx.run.storage.checkpoints._MOST_SHARE_OF_TIME", float("inf"))
    die_in(monkeypatch, Loop, "_log", 1)
    assert sorted(path.name for path in Path("killed/checkpoints").iterdir()) == ["step_152.npz", "step_156.npz"]
