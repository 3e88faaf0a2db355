"""A user's environment is held to its API and its spaces."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import rlx

from helpers import BRIEF, QUICK, QUICK_ON_POLICY, QUICK_TEAM, habit, latest, probe, summary, train

FAULTS = {
    "counts_from_one": "gave 3 as observation, which its space Discrete(3) does not hold",
    "stray_part": "gave -1 as observation.place, which its space MultiDiscrete([3 3])",
    "missing_part": "{'place': 0} as its observation",
    "fractions": "fractions",
    "turned_image": "shape (3, 4, 4)",
    "long": "shape (3,)",
    "short": "shape (1,)",
    "two_rewards": "as its reward, which must be a single number",
    "short_mask": "a 0 or a 1 for each of its 2 actions",
    "mask_of_logits": "a 0 or a 1 for each of its 2 actions",
    "empty_mask": "no legal action",
    "old_step": "returned 4 values from step",
}


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_gets_one_line_that_names_the_environment_and_the_cause(fault, late, cli):
    status, output = cli("train", *QUICK, *habit("Sloppy", fault=fault, late=late), "run_dir=run")
    *before, line = output.splitlines()
    assert (status, "habits:Sloppy-v0" in line, FAULTS[fault] in line) == (2, True, True), output
    assert len(before) == Path("run").exists() == late
    assert not late or FAULTS[fault] in summary("run")["failure"]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (habit("Sloppy", fault="old_reset"), "from reset, where it must return (observation, info)"),
        (habit("Sloppy", fault="late_mask"), "must give it from reset too"),
        (habit("TakesNoSeed"), "old Gym API"),
        (habit("Sloppy"), "cannot start: TypeError"),
        (("algo=q_learning", *habit("Sloppy", fault="counts_from_one", late=True)), "3 as observation"),
        (("algo=q_learning", *habit("Sloppy", fault="stray_integer", late=True)), "3 as observation"),
        (("algo=ippo", "env=pettingzoo", "env.id=teams:Nameless"), "has no `possible_agents`"),
        (
            ("algo=ippo", "env=pettingzoo", "env.id=teams:Overgrown"),
            "for its agent stayer, gave an array of shape (2,)",
        ),
        (("algo=ippo", "env=pettingzoo", "env.id=teams:OldStep"), "returned 4 values from step"),
        (("algo=ippo", "env=pettingzoo", "env.id=mpe2.simple_spread_v2"), "Did you mean env.id=mpe2.simple_spread_v4?"),
        (("algo=ippo", "env=pettingzoo", "env.id=pettingzoo.sisl.pursuit_v1"), "pursuit_v1 is now deprecated"),
    ],
)
def test_every_family_is_checked(overrides, words, cli):
    status, output = cli("train", *BRIEF, *overrides)
    assert (status, words in output.splitlines()[-1], "Traceback" in output) == (2, True, False), output


@pytest.mark.parametrize("overrides", [habit("Untidy"), habit("Sloppy", fault="stray_integer")])
def test_what_is_untidy_but_harmless_trains(overrides):
    assert train(*overrides).returns[0] in (1, 5)


@pytest.mark.parametrize("given", ["method", "observation"])
@pytest.mark.parametrize(("algo", "base"), [("dqn", QUICK), ("ppo", QUICK_ON_POLICY)])
def test_a_mask_is_obeyed_wherever_it_is_given(algo, base, given):
    found = latest(*base, f"algo={algo}", *probe("Temptation"), f"env.kwargs.given={given}")
    assert found["train/return"] <= found["eval/return"] == 1


def test_a_mask_in_the_observation_is_the_policys_and_the_exports_too(cli):
    run = train(*probe("Temptation"), "env.kwargs.given=observation").path
    assert cli("export", run, "--out", "policy.onnx")[0] == 0
    seen, masks = np.ones((3, 1), np.float32), np.eye(3, dtype=np.int8)
    assert [rlx.load_policy(run)({"observation": seen[0], "action_mask": mask}) for mask in masks] == [0, 1, 2]
    inputs = {"observation.observation": seen, "observation.action_mask": masks}
    assert onnxruntime.InferenceSession("policy.onnx").run(["action"], inputs)[0].tolist() == [0, 1, 2]


def test_a_class_from_a_notebook_reaches_the_workers(monkeypatch):
    from teams import Leavers

    monkeypatch.setattr("__main__.Leavers", Leavers, raising=False)
    assert train("algo=ippo", "env.id=__main__:Leavers", "env.workers=2", base=QUICK_TEAM).is_over
