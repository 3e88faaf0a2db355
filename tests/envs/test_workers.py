"""Worker processes change no result, and their failures end a run with the cause."""

import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import own_envs
import psutil
import pytest

import rlx
from rlx.analysis.settings import settings_of
from rlx.envs.adapters.gym import GymTask
from rlx.envs.trial import Trial
from rlx.run.build import build
from rlx.sweep.plan import threads_asked

from helpers import QUICK, QUICK_ON_POLICY, assert_same_run, config_of, extended, rows, slow_but, summary, train

DEMANDING = ("env=gym", "env.id=own_envs:Demanding", "steps=128", "eval.every=64", "log.every=32", "seeds=2")
SMALL = ("env.num_envs=2", "network.hidden=[4]", "network.convolve=false", "algo.batch_size=4", "algo.train_every=32")


def task_of(name, workers="auto", cores=2):
    task = GymTask(id=name, kwargs={}, num_envs=4, time_limit=None, rescale=False, workers=workers)
    task.cores = cores
    return task


def workers_alive():
    return [child for child in psutil.Process().children() if "rlx.core.remote" in " ".join(child.cmdline())]


@pytest.mark.parametrize("workers", slow_but([2], [2, 3, 9]))
def test_any_number_of_workers_gives_the_same_bits(workers):
    settings = (*DEMANDING, *SMALL, "env.kwargs.remembers=true")
    alone, shared = (train(*settings, f"env.workers={count}").path for count in (1, workers))
    assert_same_run(alone, shared, seeds=2)
    assert {"train/info/long", "eval/info/steps"} <= {tag for _, tag, _ in rows(shared)}
    assert not workers_alive()


@pytest.mark.slow
def test_a_run_with_workers_resumes_exactly():
    settings, base = ("algo=ppo", *DEMANDING, *SMALL), QUICK_ON_POLICY
    resumed = extended(*settings, "env.workers=2", first=64, then=128, base=base)
    assert_same_run(train(*settings, "env.workers=1", base=base).path, resumed, seeds=2)


def test_a_slow_environment_gets_workers_which_evaluation_shares():
    with closing(task := task_of("own_envs:Slow")):
        processes = []
        for evaluation in (False, True):
            simulator = task.simulator(2, threads=1, evaluation=evaluation)
            simulator.reset({0: 0, 1: 1})
            simulator.step(np.zeros(2, int), np.ones(2, bool))
            processes.append({name for info in simulator.infos([0, 1]).values() for name in info} - {"steps"})
        assert processes[0] == processes[1] == {f"process_{child.pid}" for child in workers_alive()}
        assert len(processes[0]) == 2


@pytest.mark.parametrize(
    ("seconds", "cpu_share", "cores", "copies", "steps", "workers"),
    [
        (1e-3, 1, 2, 8, 1e6, 2),
        (6e-5, 1, 2, 64, 1e9, 1),  # The trial has timed little but rlx's own work.
        (1e-5, 1, 2, 8, 1e9, 1),  # A call would cost more than it saves.
        (1e-3, 1, 2, 8, 1e3, 1),  # And here the start would.
        (1e-3, 1, 1, 8, 1e6, 1),
        (1e-3, 1, 7, 8, 1e6, 4),  # Seven would leave one with two copies all the same.
        (1e-3, 1, 8, 3, 1e6, 3),
        (1e-2, 0.02, 2, 8, 1e6, 8),  # It waits, so it needs no core.
    ],
)
def test_the_automatic_count(seconds, cpu_share, cores, copies, steps, workers, monkeypatch):
    monkeypatch.setattr("rlx.envs.workers.available_memory", lambda: 10**12)
    task = task_of("own_envs:Walk", cores=cores)
    task.workers._trial, task.planned_steps = Trial(b"", seconds, cpu_share), steps
    assert task.workers._count_for(copies, evaluation=False) == workers


FAILURES = {
    "raise": "OSError: the simulator fell over (own_envs.py, line",
    "exit": "ended with status 3",
    "segfault": "crashed: Segmentation fault (own_envs.py, line",
    "hang": "s (own_envs.py, line",
}


@pytest.mark.parametrize("fault", slow_but(["exit"], list(FAILURES)))
def test_a_failure_ends_the_run_with_its_cause_and_it_resumes(fault, cli):
    settings = ("env=gym", "env.id=own_envs:Unreliable", f"env.kwargs.fault={fault}", "checkpoint.every=100")
    patience = ["env.worker_timeout=2"] * (fault == "hang")
    status, output = cli("train", *QUICK, *settings, *patience, "env.workers=2", "run_dir=run")
    assert (status > 0, FAILURES[fault] in output, "rlx resume" in output) == (True, True, True), output
    assert "most recent call" not in output
    assert FAILURES[fault] in summary("run")["failure"]
    assert not workers_alive()
    Path("mended").touch()
    assert "from step 300" in cli("resume", "run", "env.workers=1")[1]
    assert_same_run(train(*settings).path, "run")


def test_an_environment_that_raises_before_any_checkpoint_leaves_the_policy():
    settings = ("env=gym", "env.id=own_envs:Unreliable", "env.kwargs.fault=raise", "checkpoint.every=0")
    with pytest.raises(OSError, match="fell over"):
        train(*settings, "run_dir=run")
    assert rlx.load_policy("run").step == 396
    Path("mended").touch()
    assert_same_run(train(*settings).path, rlx.resume("run", quiet=True).path)


def test_one_that_raises_in_an_evaluation_leaves_a_checkpoint_of_that_step(cli):
    settings = ("env=gym", "env.id=own_envs:Unreliable", "env.kwargs={fault:raise,length:150}", "eval.max_steps=150")
    assert cli("train", *QUICK, *settings, "checkpoint.every=0", "run_dir=run")[0] == 1
    Path("mended").touch()
    assert "from step 320" in cli("resume", "run")[1]


def test_the_cores_are_the_jobs_own_whatever_threads_its_network_takes(monkeypatch):
    monkeypatch.setattr("rlx.run.build.usable_cores", lambda: 6)
    stored = build(config_of(*QUICK)).config
    assert (stored.threads, [build(stored, cores).evaluator.task.cores for cores in (None, 3)]) == (1, [6, 3])
    assert build(config_of(*QUICK, "threads=2")).evaluator.task.cores == 2
    with_workers = config_of(*QUICK, "env.workers=4")
    assert (threads_asked(with_workers), settings_of(with_workers)) == (4, settings_of(config_of(*QUICK)))


def test_what_cannot_travel_is_refused_or_stays_in_this_process(monkeypatch, caplog):
    class Locked(own_envs.Slow):
        lock = threading.Lock()

    monkeypatch.setattr("__main__.Locked", Locked, raising=False)
    with pytest.raises(rlx.UsageError, match=r"cannot pickle.*Set env\.workers=1"):
        task_of("__main__:Locked", workers=2).simulator(4, threads=1)
    (task := task_of("__main__:Locked")).simulator(4, threads=1).reset({0: 0})
    assert (task.workers.running, "cannot be stepped in worker processes" in caplog.text) == (0, True)


@pytest.mark.slow
def test_a_change_that_workers_would_not_see_is_noticed(monkeypatch):
    monkeypatch.setattr(own_envs.Adjustable, "bonus", 1)
    with pytest.raises(rlx.UsageError, match="plays differently there"):
        task_of("own_envs:Adjustable", workers=2).simulator(4, threads=1)
    assert not workers_alive()


SCRIPT = """
import gymnasium, numpy as np, own_envs
from rlx.envs.adapters.gym import GymTask

print("from the top")
BONUS = 7

class Mine(own_envs.Walk):
    def step(self, action):
        seen, _, *others = super().step(action)
        return seen, BONUS, *others

class Double(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

gymnasium.register("Own-v0", "__main__:Mine")
task = GymTask(
    id="{}", wrappers=["__main__:Double"], kwargs=dict(), num_envs=2, time_limit=None, rescale=False, workers=2
)
(simulator := task.simulator(2, threads=1)).reset(dict.fromkeys([0, 1], 0))
print(task.workers.running, simulator.step(np.zeros(2, int), np.ones(2, bool)).reward)
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["__main__:Mine", "Own-v0"])
def test_an_unguarded_script_runs_once_and_its_own_classes_reach_the_workers(name):
    Path("script.py").write_text(SCRIPT.format(name))
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("from the top\n2 [14. 14.]\n", "")
