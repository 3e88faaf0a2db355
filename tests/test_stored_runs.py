"""Runs that released versions wrote. Never remake one: migrate it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rlx

from helpers import ROOT, curve, rows, summary, weights

ARCHIVES = {
    **dict.fromkeys(["dqn", "rainbow", "fast_dqn", "ppo", "reinforce"], "format_1"),
    **dict.fromkeys(["q_learning", "monte_carlo", "policy_iteration"], "format_1"),
    **dict.fromkeys(["behavior_cloning", "mappo", "ctde_ac", "alphazero", "alphago"], "format_1_more"),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_run_of_format_1_loads_resumes_and_compares(name, cli, monkeypatch):
    monkeypatch.setattr("rlx.analysis.comparison.draw_figures", lambda *arguments: None)
    shutil.unpack_archive(ROOT / f"tests/data/{ARCHIVES[name]}.zip")
    run = Path(name)
    logged, steps = rows(run), summary(run)["steps"]
    loaded = rlx.load_policy(run).parts.algorithm.policies().values()
    assert np.array_equal(np.concatenate([tensor.numpy().ravel() for tensor in loaded]), weights(run))

    status, output = cli("resume", run, f"steps={2 * steps}")
    assert (status, f"from step {steps}" in output) == (0, True)
    assert rows(run)[: len(logged)] == logged
    assert max(curve(run, "eval/return")) == 2 * steps
    assert cli("compare", run)[0] == 0
