"""What must hold for every file in conf/algo."""

from collections import namedtuple

import numpy as np
import pytest
from PIL import Image

import rlx
from rlx.analysis.comparison import compare
from rlx.config.catalog import Catalog
from rlx.config.compose import hydra_config
from rlx.run.build import build

from helpers import (
    ALGORITHMS,
    BRIEF,
    QUICK,
    QUICK_ALPHAGO,
    QUICK_ALPHAZERO,
    QUICK_CONTINUOUS,
    QUICK_ON_POLICY,
    QUICK_TEAM,
    ROOT,
    algorithms_of,
    assert_same_run,
    config_of,
    family_of,
    final_state,
    horizons,
    rows,
    slow_but,
    train,
    weights,
)

VALUE_TAGS = {"train/td_error", "value/predicted", "value/realised", "value/overestimation"}
PLAY_TAGS = {"eval/return", "train/return", "train/episode_length"}
# These learn no values of their own play.
WITHOUT_VALUES = {"reinforce", "deep_cross_entropy", "behavior_cloning", "policy_evaluation"}
LISTED_IN_FULL = {"AlphaZero", "AlphaGo", "MultiAgent"}  # Families that have only some of `VALUE_TAGS`.
SWITCHES = ("double", "dueling", "n_step", "distribution", "noisy", "target", "method", "actor", "critic")
SWITCHES += ("actor_sees", "critic_sees", "simple_search")

OPEN_ENDED = ("gym", "atari", "mdp", "pettingzoo", "matrix", "mujoco")
MUJOCO = ("hopper", "half_cheetah", "walker", "ant")

Family = namedtuple("Family", "overrides tags steps", defaults=[640])
FAMILIES = {
    "DQN": Family(QUICK, PLAY_TAGS | {"train/loss", "train/epsilon"}),
    "OnPolicy": Family(QUICK_ON_POLICY, PLAY_TAGS | {"train/loss"}),
    **dict.fromkeys(["SAC", "TD3", "DDPG"], Family(QUICK_CONTINUOUS, PLAY_TAGS | {"train/loss", "train/actor_loss"})),
    "BehaviorCloning": Family((*BRIEF, "algo.batch_size=32"), {"eval/return", "eval/accuracy", "train/loss"}),
    "Tabular": Family((*BRIEF, "env=gridworld", "env.size=3", "algo.batch_size=4"), PLAY_TAGS | {"value/error"}),
    "AlphaZero": Family(QUICK_ALPHAZERO, PLAY_TAGS | {"train/loss", "value/overestimation"}, 160),
    "AlphaGo": Family(
        (*QUICK_ALPHAGO, "algo.records.games=20"),
        PLAY_TAGS | {"train/loss", "value/overestimation", "eval/accuracy"},
        64,
    ),
    "MultiAgent": Family(QUICK_TEAM, PLAY_TAGS | {"train/loss", "train/td_error", "eval/return/coach"}),
    "Planner": Family((*BRIEF, "env=frozen_lake", "log.every=1", "eval.every=1"), {"eval/return", "value/error"}, 2),
}


# One for each kind of policy, and then one for each other way of learning.
POLICIES = ("rainbow", "bootstrapped_dqn", "deep_sarsa", "behavior_cloning", "q_learning", "policy_iteration")
POLICIES += ("alphago", "mappo")
LEARNERS = (*POLICIES, "fast_dqn", "ppo", "reinforce_baseline", "cross_entropy", "alphazero", "ctde_ac", "sac")


@pytest.fixture
def family(algo):
    return FAMILIES[family_of(algo)]


@pytest.fixture
def trained(algo, family, request):
    own = [f"algo={algo}", f"steps={family.steps}"]
    if algo == "behavior_cloning":
        own.append(f"algo.dataset={request.getfixturevalue('recording')}")
    pinned = horizons(*family.overrides, *own)
    return lambda *overrides: train(*own, *pinned, *overrides, base=family.overrides).path


@pytest.mark.parametrize("file", sorted(f"{file.parent.name}/{file.stem}" for file in ROOT.glob("conf/tuned/*/*.yaml")))
def test_tuned_numbers_are_taken_up_and_turn_on_no_other_methods_switch(file):
    owner, env = file.split("/")
    algo = {"tabular": "q_learning", "on_policy": "a2c", "multi_agent": "ctde_ac", "continuous": "sac"}.get(
        owner, owner
    )
    named = {"matrix": "coordination", "particles": "simple_spread", "mujoco": "hopper", "memory": "recall"}.get(
        env, env
    )
    overrides = [f"algo={algo}", f"env={named}", *["env.game=qbert"] * (env == "atari")]
    # Hydra passes over a missing optional file in silence.
    assert hydra_config(overrides, Catalog()).hydra.runtime.choices[f"tuned/{owner}@_global_"] == env

    def switches(config):
        return [config.algo.get(key) for key in SWITCHES], config.names["replay"], config.reward.potential

    assert switches(tuned := config_of(*overrides)) == switches(config_of(f"algo={algo}", "env=gym", "env.id=x"))
    assert build(tuned).algorithm.steps == 0


@pytest.mark.parametrize("env", [name for name in Catalog().options("env") if name not in OPEN_ENDED])
@pytest.mark.parametrize("algo", slow_but(["rainbow"], ["rainbow", "ppo"]))
def test_every_named_environment_builds(algo, env):
    config = config_of(f"algo={algo}", f"env={env}", "env.num_envs=1")
    if algo == "rainbow" and env in ("pendulum", *MUJOCO):
        with pytest.raises(rlx.UsageError, match="algo=sac"):
            build(config)
    elif config.env["_target_"].endswith(("ZooTask", "MatrixGame", "HighCard")):
        with pytest.raises(rlx.UsageError, match="mappo"):
            build(config)
        assert build(config_of("algo=mappo", f"env={env}")).algorithm.steps == 0
    else:
        assert build(config).algorithm.steps == 0


def test_every_algorithm_has_a_family_here():
    assert sum(len(algorithms_of(name)) for name in FAMILIES) == len(ALGORITHMS)


@pytest.mark.parametrize("algo", slow_but(POLICIES, ALGORITHMS))
def test_watching_it_does_not_change_what_it_learns(trained, family):
    watched = trained(f"eval.every={max(family.steps // 10, 1)}", f"checkpoint.every={max(family.steps // 3, 1)}")
    unwatched = trained("eval.every=0", "checkpoint.every=0")
    assert final_state(watched) == final_state(unwatched)


@pytest.mark.parametrize("algo", slow_but([*POLICIES, "reinforce_baseline"], ALGORITHMS))
def test_a_seed_learns_the_same_alone_as_among_others(algo, trained):
    together, alone = trained("seed=4", "seeds=3", "log.every=0"), trained("seed=5", "log.every=0")
    np.testing.assert_allclose(weights(together, 5), weights(alone, 5), atol=1e-4)
    returns = [[row for row in rows(run, 5) if "return" in row[1]] for run in (together, alone)]
    assert returns[0] == returns[1]
    assert np.array_equal(weights(together, 4), weights(together, 5)) == (family_of(algo) == "Planner")


@pytest.mark.parametrize("algo", slow_but(LEARNERS, ALGORITHMS))
def test_it_logs_the_common_tags_and_resumes_exactly(algo, trained, family):
    straight, stopped = (trained("seeds=2", "compile=true", f"steps={family.steps // part}") for part in (1, 2))
    has_values = algo not in WITHOUT_VALUES and family_of(algo) not in LISTED_IN_FULL
    assert {tag for _, tag, _ in rows(straight)} >= family.tags | (VALUE_TAGS if has_values else set())
    rlx.resume(stopped, f"steps={family.steps}", quiet=True)
    assert_same_run(straight, stopped, seeds=2)


@pytest.mark.parametrize("algo", slow_but(POLICIES, ALGORITHMS))
def test_its_run_can_be_evaluated_exported_and_compared(trained, cli, monkeypatch):
    monkeypatch.setattr("rlx.analysis.comparison.draw_figures", lambda *arguments: None)  # They have their own tests.
    run = trained("seeds=2")
    agents = rlx.load_policy(run).task.agent_names[-1:]  # One is enough, and each takes seconds.
    for command, *settings in (["eval"], ["export", *(f"agent={name}" for name in agents)]):
        status, output = cli(command, run, "seed=1", *settings)
        assert status == 0, output
    assert Image.open(run / "seed_1/video_last.gif").n_frames > 1
    assert (run / f"seed_1/{'_'.join(['policy_last', *agents])}.onnx").exists()
    (row,) = compare([run]).rows
    assert row["seeds"] == 2
    assert row["return_low"] <= row["return"] <= row["return_high"]
