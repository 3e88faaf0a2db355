import shutil
import signal
import sys
from pathlib import Path

import pytest
import yaml

from rlx.sweep import local, plan
from rlx.sweep.local import share_machine
from rlx.sweep.processes import job_context

from helpers import QUICK, assert_same_run, events, finish, horizons, probe, start, summary, train, wait_until


def test_a_sweep_ranks_its_jobs_and_each_is_the_run_that_it_would_be_alone(cli):
    status, output = cli("train", *QUICK, "algo=dqn,double_dqn", "-m", "seeds=3", "run_dir=sweep")
    assert status == 0
    runs = {file.parent for file in Path("sweep").glob("?_*/*/events.*")}
    assert len(runs) == 6
    assert all(any("hparams" in value.tag for e in events(run) for value in e.summary.value) for run in runs)
    ranked = [line.split() for line in output.splitlines() if line.startswith("CartPole-v1")]
    assert [row[1] for row in ranked] == ["1", "2"]
    assert float(ranked[0][2]) >= float(ranked[1][2])
    assert_same_run(train("algo=double_dqn", "seeds=3").path, "sweep/1_algo=double_dqn", seeds=3)


def test_failures_are_named_and_resume_reruns_only_those(cli):
    faults = "env.kwargs.fault=none,raise,exit,kill"
    status, output = cli("train", "-m", *QUICK, *probe("Fragile"), faults, "run_dir=sweep")
    jobs = sorted(Path("sweep").glob("?_*"))
    assert status == 1
    assert [(job / "error.txt").exists() for job in jobs] == [False, True, True, True]
    assert "Traceback" in (jobs[1] / "error.txt").read_text()
    for words in ("fault=raise: RuntimeError: the simulator fell over", "fault=exit: SystemExit: 3", "SIGKILL"):
        assert words in output

    Path("mended").touch()
    untouched = (jobs[0] / "train.log").read_text()
    status, output = cli("resume", "sweep")
    assert (status, "Running 3 job(s)" in output) == (0, True)
    assert [summary(job)["status"] for job in jobs] == ["finished"] * 4
    assert (jobs[0] / "train.log").read_text() == untouched
    assert not list(Path("sweep").rglob("error.txt"))


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("algo.gamma=0.9,1.5", "In the job algo.gamma=1.5"),
        ("algo=dqn,dqm", "Did you mean dqn?"),
        ("env=gym env.id=CartPole-v1,Pendulum-v1", "discrete actions"),
        ("seed=range(1000) algo.batch_size=range(1,1000)", "more than 10,000 jobs"),
        ("algo.lr=interval(0.1,1)", "hydra/sweeper=optuna"),
        ("seed=0,1 hydra.sweeper.n_trials=3", "add hydra/sweeper=optuna"),
    ],
)
def test_one_bad_job_stops_all_from_starting(overrides, words, cli):
    status, output = cli("train", "-m", *overrides.split())
    assert (status, words in output) == (2, True)
    assert not any(Path().iterdir())


def test_an_interrupted_sweep_saves_its_jobs_and_starts_no_more():
    process = start("train", "-m", "-j", "1", *QUICK, "steps=1e6", "seed=0,1", "run_dir=sweep")
    wait_until(Path("sweep/0_seed=0/seed_0/summary.json").exists, process)
    process.send_signal(signal.SIGINT)
    status, output = finish(process)
    assert (status, "rlx resume sweep" in output) == (130, True)
    assert summary("sweep/0_seed=0")["status"] == "interrupted"
    assert not Path("sweep/1_seed=1/seed_1").exists()


@pytest.mark.parametrize(
    ("jobs", "threads", "memory", "most", "expected"),
    [
        (20, 1, 0, None, (8, 1)),
        (2, 1, 0, None, (2, 4)),
        (20, 3, 0, None, (2, 4)),
        (20, 1, 7e9, None, (2, 4)),
        (20, 1, 0, 1, (1, 8)),
    ],
)
def test_jobs_share_the_cores_and_the_memory(jobs, threads, memory, most, expected, monkeypatch):
    monkeypatch.setattr(local, "usable_cores", lambda: 8)
    monkeypatch.setattr(local, "available_memory", lambda: 16e9)
    assert share_machine(jobs, threads, memory, most) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="no fork server")
def test_a_jobs_process_starts_with_rlx_loaded():
    # The fork server passes over an ImportError in silence.
    with job_context().Pool(1) as pool:
        assert pool.apply(eval, ["'rlx.sweep.preload' in __import__('sys').modules"])


@pytest.mark.slow
def test_a_sweep_runs_through_submitit_and_resumes_through_it(cli):
    launcher = ("hydra/launcher=submitit_local", "hydra.launcher.timeout_min=5")
    status, output = cli("train", "-m", *QUICK, *launcher, *horizons(*QUICK), "seed=0,1", "steps=320", "run_dir=sweep")
    assert status == 0, output
    status, output = cli("resume", "sweep", "steps=640")
    assert (status, "through submitit_local" in output) == (0, True)
    assert_same_run(train().path, "sweep/0_seed=0")


def test_an_experiment_is_a_sweep_that_ends_with_its_comparison(cli):
    status, output = cli("train", "experiment=overestimation", "steps=320", "seeds=2", "eval.episodes=1")
    assert status == 0
    configs = [
        yaml.safe_load(file.read_text()) for file in sorted(Path("outputs").glob("overestimation*/*/config.yaml"))
    ]
    assert [config["names"]["algo"] for config in configs] == ["naive_dqn", "dqn", "double_dqn"]
    assert "overestimation  " in output
    assert "What this shows:\n- How far predicted values exceed" in output
    assert list(Path("outputs").glob("comparison*/*/value.pdf"))


def test_each_variant_of_an_experiment_is_a_named_job(cli):
    Path("configs/experiment").mkdir(parents=True)
    Path("configs/experiment/two.yaml").write_text(
        "# @package _global_\nvariants:\n  plain: []\n  all of it: [algo.double=true, algo.n_step=3]\n"
    )
    command = "train", "--config-dir", "configs", "experiment=two", *QUICK, "steps=16"
    assert cli(*command, "run_dir=sweep")[0] == 0
    configs = [yaml.safe_load(file.read_text()) for file in sorted(Path("sweep").glob("*/config.yaml"))]
    assert [(config["name"], config["algo"]["n_step"]) for config in configs] == [("plain", 1), ("all of it", 3)]
    assert "variants differ in algo.n_step" in cli(*command, "algo.n_step=2")[1]


def test_a_glob_is_a_sweep_over_the_options_that_it_matches(cli):
    assert cli("train", "-m", *QUICK, "steps=16", "algo=glob(d*_dqn)", "run_dir=sweep")[0] == 0
    assert sorted(job.name for job in Path("sweep").glob("?_*")) == ["0_algo=double_dqn", "1_algo=dueling_dqn"]
    assert "matches nothing" in cli("train", "-m", "algo=glob(x*)")[1]


def interrupt_at_config(monkeypatch, number):
    written, write = [], plan.write_yaml

    def write_or_stop(path, content):
        written.extend([path] * (path.name == "config.yaml"))
        if len(written) == number:
            raise KeyboardInterrupt
        write(path, content)

    monkeypatch.setattr(plan, "write_yaml", write_or_stop)


def test_a_sweep_that_is_stopped_while_it_is_written_or_extended_loses_no_job(cli, monkeypatch):
    def steps():
        return [summary(f"sweep/{number}_algo.lr=0.{number + 1}")["steps"] for number in range(3)]

    for command, expected in [
        (("train", "-m", *QUICK, "steps=16", "algo.lr=0.1,0.2,0.3", "run_dir=sweep"), 16),
        (("resume", "sweep", "steps=32"), 32),
    ]:
        with monkeypatch.context() as patch:
            interrupt_at_config(patch, 2)
            assert cli(*command)[0] == 130
        assert cli("resume", "sweep")[0] == 0
        assert steps() == [expected] * 3

    shutil.copytree("sweep/0_algo.lr=0.1", "sweep/0_algo.lr=0.1.bak")
    with monkeypatch.context() as patch:
        patch.setattr("rlx.sweep.sweeping.run_locally", lambda *arguments: signal.SIGINT)
        assert "rlx resume sweep" in cli("resume", "sweep", "steps=48")[1]
    assert cli("resume", "sweep")[0] == 0
    assert (steps(), summary("sweep/0_algo.lr=0.1.bak")["steps"]) == ([48] * 3, 32)

    assert "below the 48 steps" in cli("resume", "sweep", "steps=8")[1]
    shutil.rmtree("sweep/2_algo.lr=0.3/checkpoints")
    assert "no checkpoint" in cli("resume", "sweep", "steps=64")[1]
    assert "nothing left to do" in cli("resume", "sweep")[1]
