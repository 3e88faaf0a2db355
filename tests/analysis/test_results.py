import json
from pathlib import Path

import pytest

import rlx


def test_every_logged_value_is_a_row_with_the_settings_that_differ(fake_run):
    fake_run("a", [[1, 2]], "algo.lr=0.1", "network.hidden=[8,8]", "name=wide", tags=("eval/return", "train/loss"))
    fake_run("b", [[5]], "algo.lr=0.2", "network.hidden=[8]", status="failed", first_seed=3)
    results = rlx.load_results("runs/a", Path("runs/b"))
    assert results.iloc[[0, -1], :6].fillna("none").to_numpy().tolist() == [
        ["CartPole-v1", "wide", "wide", "dqn", "runs/a", "finished"],
        ["CartPole-v1", "dqn", "none", "dqn", "runs/b", "failed"],
    ]
    assert results.iloc[:, 6:].to_dict("list") == {
        "seed": [0, 0, 0, 0, 3],
        "step": [10, 20, 10, 20, 10],
        "tag": ["eval/return", "eval/return", "train/loss", "train/loss", "eval/return"],
        "value": [1, 2, 2, 4, 5],
        "algo.lr": [0.1] * 4 + [0.2],
        "network.hidden": ["[8,8]"] * 4 + ["[8]"],
    }


def test_a_repeat_is_kept_and_marked(fake_run):
    fake_run("a", [[1]])
    fake_run("b", [[2]])
    assert rlx.load_results("runs")[["status", "value"]].to_numpy().tolist() == [["finished", 1], ["repeat", 2]]


def test_the_means_of_many_seeds_come_once_with_their_errors(fake_run):
    fake_run("a", [[]] * 101)
    (home := Path("runs/a/seeds")).mkdir()
    (home / "metrics.csv").write_text("seeds,step,tag,value,standard_error\n101,10,eval/return,2,0.5\n")
    (home / "summary.json").write_text(json.dumps([{"seed": seed, "status": "finished"} for seed in range(101)]))
    assert rlx.load_results("runs")[["seed", "value", "standard_error"]].to_dict("records") == [
        {"seed": None, "value": 2, "standard_error": 0.5}
    ]


def test_a_damaged_run_is_a_warning_and_one_with_no_rows_an_empty_frame(fake_run):
    fake_run("a", [[]], status="running")
    fake_run("b", [["oops"]])
    with pytest.warns(UserWarning, match="Skipped runs/b"):
        results = rlx.load_results("runs")
    assert (len(results), "value" in results) == (0, True)


@pytest.mark.parametrize("folders", [(), (".",)])
def test_no_runs_is_a_usage_error(folders):
    with pytest.raises(rlx.UsageError, match="folder"):
        rlx.load_results(*folders)
