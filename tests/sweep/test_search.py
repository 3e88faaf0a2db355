import os
import signal
from pathlib import Path

import optuna
import pytest
import yaml
from optuna.storages.journal import JournalFileBackend, JournalStorage

from rlx.run.storage.folder import sole_writer
from rlx.sweep.space import Space

from helpers import probe, summary

# A trial's return is its `pay`.
TINY = ("steps=16", "env.num_envs=4", "eval.every=4", "eval.episodes=1", "device=cpu")
SEARCH = ("train", "-m", "hydra/sweeper=optuna", "hydra.sweeper.sampler.seed=0", *TINY, *probe("Countdown"))
PAY = "env.kwargs.pay"


def trials_in(folder):
    storage = JournalStorage(JournalFileBackend(f"{folder}/study.jsonl"))
    return optuna.load_study(study_name=None, storage=storage).trials


def names_in(folder):
    return sorted(job.name for job in Path(folder).glob("?_*"))


def best_of(folder):
    return yaml.safe_load(Path(folder, "optimization_results.yaml").read_text())


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_a_search_maximises_the_return_with_trials_side_by_side(cli):
    status, output = cli(*SEARCH, "-j", 2, "hydra.sweeper.n_trials=3", f"{PAY}=interval(1,9)", "run_dir=search")
    assert (status, "2 at a time" in output) == (0, True)
    trials = trials_in("search")
    assert trials[1].datetime_start < trials[0].datetime_complete
    returns = [summary(f"search/{name}")["latest"]["eval/return"] for name in names_in("search")]
    assert len(set(returns)) == 3
    assert returns == [trial.value for trial in trials] == pytest.approx([trial.params[PAY] for trial in trials])
    assert best_of("search")["best_value"] == max(returns)
    assert f"Best:      {PAY}={best_of('search')['best_params'][PAY]}" in output


def test_a_search_that_is_killed_and_extended_draws_what_a_straight_one_does(cli, monkeypatch):
    search = (*SEARCH, "-j", 1, "hydra.sweeper.sampler.n_startup_trials=2", f"{PAY}=interval(1,9)")
    assert cli(*search, "hydra.sweeper.n_trials=3", "run_dir=straight")[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr("rlx.sweep.sweeping.run_locally", lambda jobs, *others: jobs.take() and signal.SIGINT)
        status, output = cli(*search, "hydra.sweeper.n_trials=2", "run_dir=stopped")
    assert (status, "rlx resume stopped" in output) == (130, True)
    with Path("stopped/study.jsonl").open("a") as file:
        file.write('{"op_code":')
    assert cli("resume", "stopped", "-j", 1, "hydra.sweeper.n_trials=3")[0] == 0
    assert names_in("stopped") == names_in("straight")
    assert best_of("stopped") == best_of("straight")

    before = contents("stopped")
    assert "nothing left to do" in cli("resume", "stopped")[1]
    assert "cannot change in a search" in cli("resume", "stopped", "steps=32")[1]
    with sole_writer(Path("stopped")):
        status, output = cli("resume", "stopped", "hydra.sweeper.n_trials=9")
    assert (status, output.count("\n"), "Another process" in output) == (2, 1, True)
    assert contents("stopped") == before
    Path("stopped/study.jsonl").unlink()
    assert "has lost trial 0" in cli("resume", "stopped")[1]


def test_a_poor_trial_is_pruned_and_stays_so(cli):
    # The grid takes these in the order 5, 1, 9.
    pruner = [f"hydra.sweeper.pruner.{line}" for line in ("n_startup_trials=1", "n_min_trials=1", "n_warmup_steps=2")]
    status, output = cli(*SEARCH, "-j", 1, "hydra/sweeper/sampler=grid", *pruner, f"{PAY}=1,9,5", "run_dir=search")
    assert (status, "2 finished, 1 pruned, 0 failed, 0 left" in output) == (0, True)
    steps = {name.partition("=")[2]: summary(f"search/{name}")["steps"] for name in names_in("search")}
    assert steps == {"1": 8, "5": 16, "9": 16}
    assert "nothing left to do" in cli("resume", "search")[1]


def test_a_search_outlives_trials_that_fail_and_resume_runs_them_again(cli):
    grid = ("hydra/sweeper/sampler=grid", *probe("Fragile"), "env.kwargs.fault=none,raise,kill")
    status, output = cli(*SEARCH, *grid, "steps=44", "env.num_envs=1", "eval.every=0", "run_dir=search")
    assert (status, "1 finished, 0 pruned, 2 failed" in output) == (1, True)
    assert best_of("search")["best_params"] == {"env.kwargs.fault": "none"}
    names = names_in("search")
    Path("mended").touch()
    status, output = cli("resume", "search")
    assert (status, "3 finished, 0 pruned, 0 failed" in output, names_in("search")) == (0, True, names)


def test_a_trial_whose_values_are_refused_is_skipped(cli):
    status, output = cli(*SEARCH, "hydra/sweeper/sampler=grid", "algo.gamma=0.5,2,0.9", "run_dir=search")
    assert (status, "is skipped" in output, "2 finished, 0 pruned, 1 failed" in output) == (0, True, True)


def test_a_study_in_a_database_is_found_from_another_directory(cli):
    database = ("hydra.sweeper.storage=sqlite:///all.db", "hydra.sweeper.study_name=pay", "hydra.sweeper.n_trials=1")
    assert cli(*SEARCH, *database, f"{PAY}=interval(1,9)", "run_dir=search")[0] == 0
    os.chdir("search")
    assert cli("resume", ".", "hydra.sweeper.n_trials=2")[0] == 0
    assert len(optuna.load_study(study_name="pay", storage="sqlite:///../all.db").trials) == 2


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("k=tag(log,interval(1e-4,1e-2))", optuna.distributions.FloatDistribution(1e-4, 1e-2, log=True)),
        ("k=int(interval(1,9))", optuna.distributions.IntDistribution(1, 9)),
        ("k=range(2,9,3)", optuna.distributions.IntDistribution(2, 8, step=3)),
        ("k=range(0.1,0.3,0.1)", optuna.distributions.FloatDistribution(0.1, 0.3, step=0.1)),
        ("k=[8,8],true,0.5", optuna.distributions.CategoricalDistribution(["[8,8]", True, 0.5])),
    ],
)
def test_hydras_ranges_become_distributions(line, expected):
    assert Space([line, "fixed=1"]).distributions == {"k": expected}


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("algo.lr=0.1", "no key to vary"),
        ("algo.lrr=interval(0.1,1)", "Did you mean algo.lr?"),
        ("algo.gamma=interval(0.5,2)", "algo.gamma"),
        ("algo.lr=tag(log,interval(0,1))", "cannot be searched"),
        ("algo.lr=interval(0.1,1) hydra/sweeper/sampler=grid", "an interval is neither"),
        ("seed=0,1 hydra.sweeper.n_trial=3", "hydra.sweeper.n_trials?"),
        ("seed=0,1 hydra.sweeper.sampler.sed=3", "sed"),
        ("seed=0,1 hydra/sweeper/pruner=media", "Did you mean median?"),
        ("seed=0,1 hydra.sweeper.sampler._target_=optuna.samplers.CmaEsSampler", "pickle"),
    ],
)
def test_a_bad_search_gets_one_line_and_leaves_nothing_behind(overrides, words, cli):
    status, output = cli("train", "-m", "hydra/sweeper=optuna", *overrides.split())
    assert (status, output.count("\n"), words in output) == (2, 1, True), output
    assert not any(Path().iterdir())
