from pathlib import Path

import numpy as np
import pytest

import rlx

from helpers import BRIEF, QUICK, assert_same_run, curve, event_curve, extended, slow_but, summary, train, weights

SMALL = ("network.hidden=[8]", "compile=eager", "algo.train_every=32")
TABLE = ("algo=q_learning", "env=frozen_lake", *BRIEF)


def test_a_callback_is_told_of_each_event_and_its_values_are_logged():
    events = []

    def watch(run):
        events.append((run.event, run.step))
        run.log("my/events", len(events))
        if run.event == "evaluation":
            run.log("my/doubled", 2 * run.metrics["eval/return"])
        if run.event == "end":
            assert rlx.load_policy(run.path).step == 640

    result = rlx.train(*QUICK, *SMALL, "seeds=2", "callbacks=[hooks:Counts]", callbacks=[watch], quiet=True)
    assert events == [
        *(("start", 0), ("log", 160), ("log", 320), ("evaluation", 320)),
        *(("log", 480), ("log", 640), ("evaluation", 640), ("end", 640)),
    ]
    run = result.path
    for seed in (0, 1):
        assert curve(run, "my/doubled", seed) == {step: 2 * x for step, x in curve(run, "eval/return", seed).items()}
        assert event_curve(run / f"seed_{seed}", "my/events") == [(0, 1), (160, 2), (320, 4), (480, 5), (640, 7)]
    assert (curve(run, "my/sum", 0), curve(run, "my/sum", 1)[320]) == ({}, 480)
    assert event_curve(next(run.glob("tensorboard/*")), "my/count")[-1] == (640, 4)


def test_what_a_callback_keeps_survives_a_resume():
    settings = (*SMALL, "callbacks=[{_target_:hooks:Counts,by:3},hooks:Counts]")
    resumed = extended(*settings, first=320, then=640)
    assert curve(resumed, "my/sum")[640] == 160 + 320 + 480 + 640
    assert_same_run(train(*settings).path, resumed)


def test_looking_at_the_policy_changes_nothing_and_the_copy_stays_as_it_was():
    copies = []

    class Looks(rlx.Callback):
        def on_evaluation(self, run):
            copies.append(run.policy(1))
            run.log("my/action", copies[-1](np.zeros(4, np.float32)))
            run.save_policy(f"step_{run.step}")

    dropout = ("seeds=2", "algo.train_every=32", "network=custom", "network._target_=own_networks:Dropping")
    watched = rlx.train(*QUICK, *dropout, "callbacks=[hooks:draws]", callbacks=[Looks], quiet=True).path
    assert np.array_equal(weights(watched, 1), weights(train(*dropout).path, 1))
    assert np.array_equal(weights(watched, 1), weights(watched, 1, "step_640"))
    early = np.concatenate([tensor.numpy().ravel() for tensor in copies[0].parts.algorithm.policies().values()])
    assert np.array_equal(early, weights(watched, 1, "step_320"))
    assert not np.array_equal(early, weights(watched, 1))
    assert rlx.load_policy(watched, 1, "step_320").step == 320


def test_a_stopped_run_is_finished_until_it_is_extended(cli):
    status, output = cli("train", *QUICK, *SMALL, "callbacks=[hooks:stops]", "run_dir=run")
    assert (status, "Seed 0 was stopped at step 160: enough." in output) == (0, True)
    assert (summary("run")["status"], list(curve("run", "eval/return"))) == ("finished", [160])
    assert "nothing left to do" in cli("resume", "run")[1]
    assert (cli("resume", "run", "name=renamed")[0], summary("run")["steps"]) == (0, 160)
    assert (cli("resume", "run", "callbacks=[]")[0], summary("run")["steps"]) == (0, 640)
    assert summary("run")["stopped"] is None


def test_each_seed_stops_when_it_no_longer_improves():
    scores = iter([[1, 1], [2, 0], [3, 1], [2, 9], [2, 9], [9, 9]])

    class Scores:
        def on_evaluation(self, run):
            run.log("my/score", next(scores))

    stop = rlx.StopWithoutImprovement(patience=2, tag="my/score")
    result = rlx.train(*QUICK, *SMALL, "seeds=2", "eval.every=80", callbacks=[Scores(), stop], quiet=True)
    assert [(own["status"], own["steps"]) for own in result.summaries] == [("finished", 400), ("finished", 240)]
    assert rlx.load_policy(result.path, 1).step == 240
    assert curve(result.path, "my/score", 1) == {80: 1, 160: 0, 240: 1}


def test_a_seed_that_is_stopped_between_evaluations_gets_one_of_its_own():
    def stop_first(run):
        run.stop(where=[True, False])

    result = rlx.train(*QUICK, *SMALL, "seeds=2", callbacks=[stop_first], quiet=True)
    assert [list(curve(result.path, "eval/return", seed)) for seed in (0, 1)] == [[4], [320, 640]]


@pytest.mark.parametrize("event", slow_but(["evaluation"], ["start", "log", "evaluation", "end"]))
def test_a_callback_that_raises_loses_nothing(event, cli):
    settings = (*QUICK, *SMALL, f"callbacks=[{{_target_:hooks:Breaks,event:{event}}},hooks:Counts]")
    Path("broken").touch()
    status, output = cli("train", *settings, "run_dir=run")
    step = {"start": 0, "log": 160, "evaluation": 320, "end": 640}[event]
    (line,) = [line for line in output.splitlines() if not line.startswith("Training")]
    assert status == 2 and f"hooks:Breaks failed in on_{event}, at step {step}: KeyError: 'oops' (hooks.py" in line
    assert summary("run")["status"] == "failed" and Path(f"run/checkpoints/step_{step}.npz").exists()
    assert "raise KeyError" in Path("run/train.log").read_text()
    Path("broken").unlink()
    assert cli("resume", "run")[0] == 0
    assert_same_run(train(base=settings).path, "run")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("hooks:Missing", "callbacks.0=hooks:Missing cannot be imported"),
        ("hooks:FromBaselines", "Nothing calls hooks:FromBaselines.on_step"),
        ("hooks:NeedsMore", "NeedsMore.on_log must take one argument"),
        ("hooks:CannotStart", "cannot start: OSError: no camera"),
        ("hooks:np", "is no callback"),
        ("{by:2}", "names no callback"),
        ("{_target_:hooks:Counts,bi:2}", "Did you mean callbacks.0.by?"),
        ("{_target_:hooks:stops,when:2}", "unexpected keyword argument 'when'"),
        ("{_target_:rlx:StopWithoutImprovement,patience:0}", "callbacks.0.patience=0 is not allowed"),
    ],
)
def test_a_bad_callback_is_refused_before_anything_is_written(entry, cause, cli):
    status, output = cli("train", *QUICK, f"callbacks=[{entry}]", "run_dir=run")
    assert (status, output.count("\n"), Path("run").exists()) == (2, 1, False) and cause in output


@pytest.mark.parametrize(
    ("callback", "cause"),
    [
        (lambda run: run.log("a,b", 1), "no comma"),
        (lambda run: run.log("my/text", "1"), "takes one number"),
        (lambda run: run.log("my/list", [1, 2]), "one for each of the 1 seed"),
        (lambda run: run.log("eval/return", 1), "rlx logs eval/return itself"),
        (lambda run: run.stop(where=[0]), "takes one bool"),
        (lambda run: run.save_policy("best"), "a name of your own"),
        (lambda run: run.policy(7), "a seed from 0 to 0"),
    ],
)
def test_a_bad_request_names_the_fix(callback, cause):
    with pytest.raises(rlx.UsageError, match=cause):
        rlx.train(*QUICK, *SMALL, callbacks=[callback], quiet=True)


@pytest.mark.slow
def test_a_sweep_varies_a_callback_and_the_comparison_tells_them_apart(cli):
    stops = ("callbacks=[{_target_:hooks:stops,at:0}]", "callbacks.0.at=160,480")
    assert cli("train", "-m", *TABLE, *stops, "run_dir=sweep")[0] == 0
    assert [summary(job)["steps"] for job in sorted(Path("sweep").glob("[01]_*"))] == [160, 480]
    status, output = cli("compare", "sweep")
    assert status == 0 and "at:160" in output and "repeat" not in output


@pytest.mark.slow
def test_over_a_hundred_seeds_share_their_files():
    def keep(run):
        run.log("my/seed", run.seeds)
        run.save_policy("kept")

    run = rlx.train(*TABLE, "seeds=101", callbacks=[keep], quiet=True).path
    assert "101,640,my/seed,50," in (run / "seeds/metrics.csv").read_text()
    assert rlx.load_policy(run, 77, "kept").step == 640
