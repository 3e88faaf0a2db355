"""What is decided by, and for, the machine that runs a job."""

import os
import subprocess
import sys

import pytest
import torch

from rlx.config.catalog import Catalog
from rlx.core import compiled, machine
from rlx.run import build
from rlx.run.changes import apply_changes, for_this_machine
from rlx.sweep import processes
from rlx.sweep.local import least_busy, visible_gpus
from rlx.sweep.plan import check_job

from helpers import QUICK_ATARI, config_of, finish, start


@pytest.mark.parametrize(
    ("overrides", "device"),
    [("algo=dqn", "cpu"), ("algo=ppo seeds=2", "cpu"), ("algo=q_learning env=taxi", "cpu"), ("env=breakout", "cuda")],
)
def test_auto_takes_the_gpu_only_for_large_work(overrides, device, monkeypatch):
    asked, build_on = [], build._build_on
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        build, "_build_on", lambda on, *rest: asked.append(on.type) or build_on(torch.device("cpu"), *rest)
    )
    build.build(config_of(*overrides.split()))
    assert asked[-1] == device


def test_a_job_for_a_cluster_leaves_its_choices_and_its_memory_to_the_node(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 5e6}))
    config = check_job([], "", Catalog(), {"settings": {"mem_gb": 8}}).config
    assert (config.device, config.threads, config.compile) == ("auto",) * 3


def test_a_run_that_leaves_its_gpu_decides_again_what_was_not_asked_for():
    on_gpu = config_of("device=cuda", "threads=1", "compile=false")
    automatic = on_gpu.model_copy(update={"automatic": ["device", "compile"]})
    assert apply_changes(automatic, {"device": "cpu"}).compile == "auto"
    assert apply_changes(on_gpu, {"device": "cpu"}).compile is False
    assert for_this_machine(automatic).device == ("cuda" if torch.cuda.is_available() else "auto")
    assert for_this_machine(on_gpu).device == "cuda"


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "350000 100000"}, 3),
        ("0::/job/step", {"job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000"}, 1),
        ("4:cpu,cpuacct:/box", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("4:cpu,cpuacct:/box", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_a_containers_quota_limits_the_cores(own, files, cores, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("os.process_cpu_count", lambda: 16)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 16)
    assert machine.usable_cores() == cores


def test_jobs_are_spread_over_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    assert [least_busy(visible_gpus(), busy) for busy in ([], ["5"], ["3", "5", "3"])] == ["5", "3", "5"]
    assert least_busy([], []) is None


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_only_linux_forks_its_jobs(platform, monkeypatch):
    monkeypatch.setattr(processes, "sys", type("System", (), {"platform": platform}))
    assert processes.job_context().get_start_method() == "spawn"


def test_numba_needs_no_folder_for_its_cache(monkeypatch):
    def refuse(locator):
        raise PermissionError

    def double(x):
        return 2 * x

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    assert compiled.compiled(double)(4) == 8


def test_output_that_has_no_greek_letters_still_prints():
    command = [sys.executable, "-m", "rlx", "list"]
    output = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert b"overestimation_atari" in output.stdout


def test_an_atari_run_ends_on_its_summary_and_warns_of_nothing():
    overrides = (*QUICK_ATARI, "env=pong", "steps=32", "eval.episodes=1", "eval.max_steps=null", "env.time_limit=5")
    process = start("train", *overrides, env=os.environ | {"PYTHONWARNINGS": "default::DeprecationWarning"})
    status, output = finish(process)
    assert (status, output.splitlines()[-1].split()[0], "Warning" in output) == (0, "View:", False), output
