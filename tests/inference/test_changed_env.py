import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rlx

from helpers import QUICK_ALPHAZERO, QUICK_ON_POLICY, QUICK_TEAM, curve, train


class Corridor(gymnasium.Env):
    """It lasts `size` steps, and pays 1 for each."""

    def __init__(self, size=3, width=2, actions=2):
        self.observation_space, self.action_space = spaces.Box(0, size, (width,)), spaces.Discrete(actions)
        self.size = size

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(self.observation_space.shape, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.full(self.observation_space.shape, self.time, np.float32), 1.0, self.time == self.size, False, {}


gymnasium.register("ChangedCorridor-v0", Corridor)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("changed") / "run"
    return train("env=gym", "env.id=ChangedCorridor-v0", "env.rescale=true", "steps=160", f"run_dir={folder}").path


def test_each_change_is_played_and_has_a_file_of_its_own(run, cli):
    for change in ([], ["env.kwargs.size=5"], ["env.kwargs={size:7}", "env.time_limit=6"]):
        assert cli("eval", run, "video=false", *change)[0] == 0
    means = {file.name: json.loads(file.read_text())["mean"] for file in run.glob("seed_0/eval_*")}
    assert means == {
        "eval_last.json": 3,
        "eval_last_kwargs.size=5.json": 5,
        "eval_last_kwargs.size=7,time_limit=6.json": 6,
    }


def test_new_bounds_do_not_rescale_what_the_network_sees(run):
    observation = np.array([[1, 2]], np.float32)
    plain, changed = (rlx.load_policy(run, env=env) for env in (None, {"kwargs": {"size": 50}}))
    assert changed.task.observations.space.high[0] == 50
    assert changed.parts.algorithm.act(observation, None)[1] == plain.parts.algorithm.act(observation, None)[1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("env.kwargs.width=3", "it observes Box(0.0, 3.0, (2,), float32), and this gives Box(0.0, 3.0, (3,), float32)"),
        ("env.kwargs.actions=3", "it acts in Discrete(2), and this takes Discrete(3)"),
        ("env.rescale=false", "part of its network"),
        ("env.kwargs.sise=3", "cannot start"),
        ("env.time_limt=3", "Did you mean env.time_limit?"),
        ("env.id.x=3", "does not fit"),
        ("env=acrobot", "key by key"),
        ("checkpoint=bset", "Did you mean best?"),
    ],
)
def test_a_change_that_cannot_be_played_is_refused(run, cli, change, cause):
    status, output = cli("eval", run, change)
    assert (status, output.count("\n")) == (2, 1) and cause in output


def test_a_plan_is_judged_on_the_changed_model_and_not_made_again(cli):
    run = train("algo=value_iteration", "env=frozen_lake", "eval.episodes=2", base=["device=cpu"]).path
    actions = [list(map(rlx.load_policy(run, env=env), range(16))) for env in (None, {"kwargs.is_slippery": False})]
    assert actions[0] == actions[1]
    assert "Discrete(16), and this gives Discrete(64)" in cli("eval", run, "env.kwargs.map_name='8x8'")[1]


def test_another_mdp_file_is_not_taken_for_an_edited_one(cli):
    for name, reward in (("old", 1), ("new", 4)):
        Path(f"{name}.yaml").write_text(
            f"start: a\nterminal: [b]\ntransitions: {{a: {{go: {{to: b, reward: {reward}}}}}}}"
        )
    run = train("algo=value_iteration", "env=mdp", "env.file=old.yaml", base=["device=cpu"]).path
    assert "Return:  4" in cli("eval", run, "env.file=new.yaml", "video=false")[1]


def test_sampling_is_a_setting_of_a_run_and_of_rlx_eval(run, cli):
    assert "has none" in cli("eval", run, "sample=true")[1]
    drawn, likeliest = (
        train("algo=ppo", "steps=32", "eval.episodes=8", f"eval.sample={sample}", base=QUICK_ON_POLICY).path
        for sample in (True, False)
    )
    assert curve(drawn, "eval/return") != curve(likeliest, "eval/return")
    for folder, change in ((drawn, "episodes=8"), (likeliest, "sample=true"), (likeliest, "episodes=8")):
        assert cli("eval", folder, change, "video=false")[0] == 0
    files = (drawn / "seed_0/eval_last.json", *sorted(likeliest.glob("seed_0/eval_*")))
    first, plain, sampled = (json.loads(file.read_text())["returns"] for file in files)
    assert first == sampled != plain


@pytest.mark.slow
def test_a_match_follows_the_changed_rules(cli):
    run = train("algo=alphazero", "env=go", "env.size=5", "steps=8", base=QUICK_ALPHAZERO).path
    assert rlx.load_policy(run, env={"komi": 0.5}).parts.algorithm.game.komi == 0.5
    assert "it observes" in cli("eval", run, "env.size=7")[1]


@pytest.mark.slow
def test_a_team_is_checked_agent_by_agent(cli):
    run = train("algo=ippo", "steps=96", base=QUICK_TEAM).path
    assert cli("eval", run, "env.time_limit=2", "video=false")[0] == 0
    assert "its agents are" in cli("eval", run, "env.id=teams:Leavers")[1]
