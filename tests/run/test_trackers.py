"""With the real clients, which write to local files alone."""

import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import rlx

from helpers import QUICK, curve, finish, horizons, start, summary, train

SMALL = ("network.hidden=[8]", "compile=eager", "algo.train_every=32")


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    settings = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    settings |= {f"WANDB_{kind}_DIR": str(tmp_path / "home") for kind in ("CONFIG", "CACHE", "DATA")}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("rlx.run.logs.trackers.PATIENCE", 300)  # The machine may be busy.


def in_mlflow(query, *arguments):
    with closing(sqlite3.connect("mlflow.db")) as store:
        return store.execute(query, arguments).fetchall()


def mlflow_curve(title, tag):
    query = "select step, value from metrics join runs using (run_uuid) where name = ? and key = ? order by step"
    return in_mlflow(query, title, tag)


def in_wandb(run):
    """By id: each opening of the tracker's run, and all its rows."""
    from wandb.proto.wandb_internal_pb2 import Record

    found = {}
    for file in sorted(Path(run).glob("trackers/wandb/offline-run-*/*.wandb")):
        data, at, pieces = file.read_bytes(), 7, b""
        openings, rows = found.setdefault(file.stem, ([], []))
        while at + 7 <= len(data):  # LevelDB's log format: a checksum, a length and a kind, in blocks of 32 KiB.
            length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
            pieces, at = pieces + data[at + 7 : at + 7 + length], at + 7 + length
            at += (left := -at % 32768) * (left < 7)
            if kind in (1, 4):
                record, pieces = Record.FromString(pieces), b""
                if record.HasField("run"):
                    openings.append(record.run)
                if items := record.history.item:
                    rows.append({item.key or item.nested_key[0]: json.loads(item.value_json) for item in items})
    return list(found.values())


def break_client(name, code, monkeypatch):
    """A module of that name comes first on the path of the processes that a run starts."""
    Path("broken").mkdir()
    Path("broken", f"{name}.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(Path("broken").absolute()))


@pytest.mark.slow
def test_each_seed_is_one_run_of_each_tracker_across_a_resume(cli, monkeypatch, tmp_path):
    pytest.importorskip("wandb"), pytest.importorskip("mlflow")
    settings = (*SMALL, "seeds=2", "log.to=[wandb,mlflow]", "callbacks=[hooks:Counts]", "run_dir=run")
    train(*settings, *horizons(*QUICK), "steps=320")
    monkeypatch.chdir(tmp_path / "run")
    rlx.resume(".", "steps=640", quiet=True)
    monkeypatch.chdir(tmp_path)
    assert "The tracker" not in Path("run/train.log").read_text()

    assert in_mlflow("select name, status from runs order by name") == [
        (name, "FINISHED") for name in ("run", "run seed 0", "run seed 1")
    ]
    tags = "select name, value from tags join runs using (run_uuid) where key = ? order by name"
    ((parent,),) = in_mlflow("select run_uuid from runs where name = 'run'")
    assert in_mlflow(tags, "mlflow.parentRunId") == [("run seed 0", parent), ("run seed 1", parent)]
    assert in_mlflow(tags, "resumed.steps")[1] == ("run seed 0", "640")
    assert in_mlflow("select distinct value from params where key = 'algo.train_every'") == [("32",)]

    by_title = {openings[0].display_name: (openings, rows) for openings, rows in in_wandb("run")}
    assert sorted(by_title) == ["run seed 0", "run seed 1"]
    for seed in (0, 1):
        openings, rows = by_title[f"run seed {seed}"]
        config = {item.key: json.loads(item.value_json) for item in openings[-1].config.update}
        assert (openings[0].run_group, config["seed"], config["steps"], config["algo"]) == ("run", seed, 640, "dqn")
        for tag in ("eval/return", "train/loss", "my/count"):
            expected = list(curve("run", tag, seed).items())
            assert mlflow_curve(f"run seed {seed}", tag) == expected
            assert [(row["global_step"], row[tag]) for row in rows if tag in row] == expected


@pytest.mark.slow
def test_a_run_that_is_killed_and_resumed_sends_each_step_once(cli):
    pytest.importorskip("mlflow")
    settings = ("algo=q_learning", "env=frozen_lake", "steps=1000", "log.every=100", "checkpoint.every=300")
    Path("broken").touch()
    assert finish(start("train", *settings, "callbacks=[hooks:dies]", "log.to=mlflow", "run_dir=run"))[0] == -9
    Path("broken").unlink()
    assert cli("resume", "run")[0] == 0
    assert mlflow_curve("run seed 0", "train/epsilon") == list(curve("run", "train/epsilon").items())
    assert in_mlflow("select status from runs") == [("FINISHED",)]


@pytest.mark.slow
def test_a_finished_sweep_is_sent_afterwards(cli):
    pytest.importorskip("mlflow")
    assert cli("train", "-m", *QUICK, *SMALL, "algo.lr=0.1,0.2", "run_dir=sweep")[0] == 0
    status, output = cli("resume", "sweep", "log.to=mlflow")
    assert (status, "tracker" in output) == (0, False)
    for job in ("0_algo.lr=0.1", "1_algo.lr=0.2"):
        assert mlflow_curve(f"sweep/{job} seed 0", "eval/return") == list(curve(f"sweep/{job}", "eval/return").items())


@pytest.mark.slow
def test_a_store_that_is_damaged_gets_the_rows_later(cli, monkeypatch):
    pytest.importorskip("mlflow")
    Path("mlflow.db").write_text("This is no database." * 100)
    status, output = cli("train", *QUICK, *SMALL, "log.to=[mlflow]", "run_dir=run")
    assert (status, output.count("The tracker mlflow failed")) == (0, 1)
    Path("mlflow.db").unlink()
    assert "tracker" not in cli("resume", "run")[1]
    assert len(mlflow_curve("run seed 0", "eval/return")) == 2


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        pytest.param("raise ConnectionError('no route')", "ConnectionError: no route", marks=pytest.mark.slow),
        ("import time; time.sleep(1000)", "it gave no answer in 1 seconds"),
        pytest.param("import os; os.abort()", "status -6", marks=pytest.mark.slow),
    ],
)
def test_a_tracker_that_fails_or_hangs_costs_one_warning(code, cause, cli, monkeypatch):
    monkeypatch.setattr("rlx.run.training.check_trackers", lambda config: None)
    monkeypatch.setattr("rlx.run.logs.trackers.PATIENCE", 1 if "sleep" in code else 300)
    break_client("wandb", code, monkeypatch)
    status, output = cli("train", *QUICK, *SMALL, "log.to=[wandb]", "run_dir=run")
    assert (status, summary("run")["status"], output.count("The tracker")) == (0, "finished", 1)
    assert f"The tracker wandb failed: {cause}" in output


def test_a_missing_extra_or_an_unknown_tracker_is_refused_before_training(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    for setting, cause in (("[wandb]", "needs the wandb extra"), ("[comet]", "'wandb' or 'mlflow'")):
        status, output = cli("train", *QUICK, f"log.to={setting}", "run_dir=run")
        assert (status, Path("run").exists()) == (2, False) and cause in output
