"""Runs that released versions wrote. Never remake one: migrate it."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import rlx
from rlx.run.storage.folder import RunFolder

from helpers import ROOT, curve, rows, slow_but, summary, weights

ARCHIVES = {
    **dict.fromkeys(["dqn", "rainbow", "fast_dqn", "ppo", "reinforce"], "format_1"),
    **dict.fromkeys(["q_learning", "monte_carlo", "policy_iteration"], "format_1"),
    **dict.fromkeys(["behavior_cloning", "mappo", "ctde_ac", "alphazero", "alphago"], "format_1_more"),
    **dict.fromkeys(["atari", "own_network", "own_recordable_network", "cloning", "pretrained"], "format_1_own_parts"),
    **dict.fromkeys(["mask_method", "mask_in_observation"], "format_1_own_parts"),
}


def unpack(archive):
    shutil.unpack_archive(ROOT / f"tests/data/{archive}.zip")
    for file in Path().glob("*/config.yaml"):  # A data set is named by its full path, and has moved.
        file.write_text(re.sub(r"dataset: /\S*/", f"dataset: {Path.cwd()}/", file.read_text()))


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_run_of_format_1_loads_resumes_and_compares(name, cli, monkeypatch):
    monkeypatch.setattr("rlx.analysis.comparison.draw_figures", lambda *arguments: None)
    unpack(ARCHIVES[name])
    run = Path(name)
    logged, steps = rows(run), summary(run)["steps"]
    before = RunFolder(run).read_config()[0]
    loaded = rlx.load_policy(run).parts.algorithm.policies().values()
    assert np.array_equal(np.concatenate([tensor.numpy().ravel() for tensor in loaded]), weights(run))

    status, output = cli("resume", run, f"steps={2 * steps}")
    assert (status, f"from step {steps}" in output, "did not repeat" in output) == (0, True, False)
    assert rows(run)[: len(logged)] == logged
    assert max(curve(run, "eval/return")) == 2 * steps
    assert RunFolder(run).read_config()[0].algo | {"dataset": None} == before.algo | {"dataset": None}
    assert cli("compare", run)[0] == 0


@pytest.mark.parametrize(
    "name", slow_but(["mask_in_observation"], ["atari", "own_network", "cloning", "mask_in_observation"])
)
def test_a_run_of_format_1_is_evaluated_and_exported(name, cli):
    unpack(ARCHIVES[name])
    assert cli("eval", name, "video=false")[0] == 0
    status, output = cli("export", name)
    assert (status, "Input:    action_mask" in output) == (0, False)


def test_a_run_of_format_1_keeps_the_inputs_that_it_had():
    unpack("format_1_own_parts")
    assert not any(rlx.load_policy(name).task.has_action_masks for name in ("mask_method", "mask_in_observation"))


def test_a_sweep_of_format_1_is_extended(cli):
    unpack("format_1_own_parts")
    assert cli("resume", "sweep", "steps=128")[0] == 0
    assert [summary(job)["steps"] for job in Path("sweep").glob("?_*")] == [128, 128]


def test_a_config_of_the_new_format_beside_a_checkpoint_of_the_old_opens(cli):
    unpack("format_1")
    (folder := RunFolder(Path("dqn"))).write_config(*folder.read_config())
    assert cli("resume", "dqn", f"steps={2 * summary('dqn')['steps']}")[0] == 0
