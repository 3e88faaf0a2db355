import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlx.analysis import comparison
from rlx.analysis.statistics import interquartile_mean

from helpers import event_curve


def test_aggregates_match_hand_computed_values(cli, fake_run):
    fake_run("a", [[0, 1], [4, 2], [6, 4], [1000, 100]], "algo=dqn")
    fake_run("b", [[1, 7], [2, 8], [6, 12]], "algo=double_dqn")
    status, output = cli("compare", "runs", "--out", "out")
    assert status == 0
    assert output.index("1  double_dqn") < output.index("2  dqn")
    with Path("out/summary.csv").open() as file:
        table = [(row["label"], float(row["return"]), row["algo.double"]) for row in csv.DictReader(file)]
    assert table == [("double_dqn", 9, "True"), ("dqn", 3, "False")]
    assert event_curve("out/tensorboard/CartPole-v1/2_dqn", "eval/return") == [(10, 5), (20, 3)]
    assert event_curve("out/tensorboard/CartPole-v1/1_double_dqn", "ci_high/eval/return") == [(10, 6), (20, 12)]
    assert {file.name for file in Path("out/CartPole-v1").iterdir()} == {"return.pdf", "return.png", "overview.png"}


@given(st.integers(2, 12), st.integers(0, 100))
def test_the_bootstrap_agrees_with_resampling_one_by_one(count, seed):
    samples = np.random.default_rng(seed).exponential(size=count)
    resamples = np.sort(samples)[np.random.default_rng(0).integers(count, size=(2000, count))]
    means = [np.mean(sorted(row)[count // 4 : count - count // 4]) for row in resamples]
    assert interquartile_mean(samples)[1:] == pytest.approx(np.quantile(means, [0.025, 0.975]))


def test_the_interval_covers_the_truth_about_95_times_in_100():
    _, low, high = interquartile_mean(np.random.default_rng(0).normal(size=(30, 1000)))
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.97


def test_different_settings_and_environments_are_never_pooled(compare, fake_run):
    fake_run("a", [[1]], "algo.lr=0.1")
    fake_run("b", [[2]], "algo.lr=0.2", first_seed=1)
    fake_run("c", [[4]], "algo.lr=0.2", "log.every=5", "threads=2", first_seed=2)
    fake_run("d", [[8]], "algo.lr=0.2", "env.id=Acrobot-v1")
    rows = [(row["environment"], row["label"], row["seeds"], row["return"]) for row in compare().rows]
    assert rows == [
        ("Acrobot-v1", "dqn", 1, 8),
        ("CartPole-v1", "dqn algo.lr=0.2", 2, 3),
        ("CartPole-v1", "dqn algo.lr=0.1", 1, 1),
    ]


def test_the_same_settings_and_seed_count_once(compare, fake_run):
    fake_run("cut", [[1]], status="interrupted")
    fake_run("whole", [[1, 2], [1, 4]])
    result = compare(Path("runs/whole"))
    assert [(row["seeds"], row["return"]) for row in result.rows] == [(2, 3)]
    assert "1 repeat(s)" in result.notes[0]


def test_missing_failed_unfinished_and_unequal_seeds_are_reported(compare, fake_run):
    fake_run("good", [[1, 2, 3], [1, 5], [0, 0]])
    shutil.rmtree("runs/good/seed_2")
    fake_run("failed", [[900]], status="failed", first_seed=3)
    fake_run("killed", [[900]], status="running", first_seed=4)
    with Path("runs/killed/seed_4/metrics.csv").open("a") as file:
        file.write("4,20,eval/ret")
    result = compare()
    assert [(row["seeds"], row["seeds_started"], row["return"]) for row in result.rows] == [(2, 5, 4)]
    for words in ("seed 2 missing", "it blew up", "seed 4 unfinished", "unequal lengths, 20 to 30"):
        assert any(words in note for note in result.notes)
    assert event_curve("out/tensorboard/CartPole-v1/1_dqn", "eval/return") == [(10, 1), (20, 3.5)]


def test_runs_under_way_are_compared_at_the_last_common_step(compare, fake_run):
    fake_run("a", [[1, 2, 900], [1, 4]], status="running")
    assert compare().rows[0]["return"] == 3


def test_unequal_budgets_get_their_own_rows_and_a_note(compare, fake_run):
    fake_run("a", [[1]], "steps=10")
    fake_run("b", [[1, 2]], "steps=20")
    result = compare()
    assert [row["label"] for row in result.rows] == ["dqn steps=20", "dqn steps=10"]
    assert "budgets are unequal" in result.notes[0]


def test_a_damaged_run_is_named_and_the_rest_compared(compare, fake_run):
    fake_run("a", [[1]])
    fake_run("b", [["oops"]], "algo=double_dqn")
    result = compare()
    assert len(result.rows) == 1
    assert "metrics.csv is damaged" in result.notes[0]


def test_atari_scores_are_human_normalised(compare, fake_run):
    fake_run("a", [[-3.05]], "env=pong")
    assert compare().rows[0]["human_normalised"] == pytest.approx(0.5)


def test_users_text_stays_text(fake_run):
    fake_run("a", [[1]], "env.kwargs.note='=SUM(A1) $\\frac$ ../x'")
    fake_run("b", [[2]], "env.kwargs.note=plain", "name='@me $\\frac$'", tags=("eval/return", "=$\\frac$"))
    comparison.compare([Path("runs")], "out", ["=$\\frac$"])
    with Path("out/summary.csv").open() as file:
        cells = [(row["env.kwargs.note"][:5], row["name"][:4], row["metric/=$\\frac$"]) for row in csv.DictReader(file)]
    assert cells == [("plain", "'@me", "4.0"), ("'=SUM", "", "")]
    assert Path("out/CartPole-v1/metric_=-frac-.png").exists()
    assert len(list(Path("out/tensorboard/CartPole-v1").glob("*/events*.0.rlx"))) == 2


def test_a_job_that_has_not_started_is_missing_from_its_group(compare, fake_run):
    fake_run("a", [[]], status="missing", unit=None)
    fake_run("b", [[1]], first_seed=1)
    assert [(row["seeds"], row["seeds_started"], row["unit"]) for row in compare().rows] == [(1, 2, "steps")]


def test_any_tag_is_added_to_the_table(cli, fake_run, figures):
    tags = ("eval/return", *(f"train/info/{'long' * 20}{end}" for end in "ab"))
    fake_run("a", [[9, 1], [9, 2]], tags=tags)
    status, output = cli("compare", "runs", "--metric", tags[2], "--metric", tags[1])
    header, row = output.splitlines()[2:4]
    assert (status, header.split()[-4::2]) == (0, [tags[2], tags[1]])
    assert row.split()[-6:] == ["4.50", "[3.00,", "6.00]", "3.00", "[2.00,", "4.00]"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--metric", "return"], "Did you mean eval/return?"), (["empty"], "There is no run in empty.")],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, words, cli, fake_run):
    fake_run("a", [[1]])
    Path("empty").mkdir()
    before = set(Path().rglob("*"))
    status, output = cli("compare", "runs", *arguments)
    assert (status, output.count("\n"), words in output) == (2, 1, True)
    assert set(Path().rglob("*")) == before


def test_comparing_imports_neither_torch_nor_pandas():
    code = "import sys, rlx.cli.compare, rlx.analysis.comparison; assert not {'torch', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
