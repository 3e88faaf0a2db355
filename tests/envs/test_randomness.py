"""Environments that draw from elsewhere than their own seeded generator, or that remember past episodes."""

import random

import numpy as np
import pytest

import rlx
from rlx.envs.adapters.randomness import WithOwnRandomState

from helpers import QUICK, assert_same_run, curve, extended, final_state, habit, parts_of, probe, train


@pytest.mark.parametrize(
    ("generator", "rarely"),
    [
        ("numpy", True),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [("numpy", False), ("python", True), ("torch", True)]
        ),
    ],
)
def test_global_draws_follow_from_the_seed_alone(generator, rarely):
    dice = habit("Dice", generator=generator, rarely=rarely)
    outside = np.random.get_state()[1].tobytes(), random.getstate()
    straight = train(*dice, "seeds=2").path
    assert (np.random.get_state()[1].tobytes(), random.getstate()) == outside
    assert final_state(straight) == final_state(train(*dice, "seeds=2", "eval.every=40").path)
    assert_same_run(straight, extended(*dice, "seeds=2", first=320, then=640), seeds=2)
    returns = [curve(straight, "train/return", seed) for seed in (0, 1)]
    assert returns[0] != returns[1] == curve(train(*dice, "seed=1").path, "train/return", 1)


@pytest.mark.parametrize("overrides", [probe("Guess"), ("env=lunar_lander",)])
def test_other_environments_are_not_wrapped(overrides):
    assert not isinstance(parts_of(*QUICK, *overrides).evaluator.task.maker(), WithOwnRandomState)


def test_a_map_drawn_from_a_global_generator_is_one_map():
    run = train(*habit("DrawnMaze", generator="global"), "seeds=2").path
    returns = [x for seed in (0, 1) for tag in ("train/return", "eval/return") for x in curve(run, tag, seed).values()]
    assert len(set(returns)) == 1


@pytest.mark.parametrize(
    ("overrides", "name"),
    [(habit("DrawnMaze", generator="own"), "prizes"), (("env=frozen_lake", "env.kwargs.map_name=null"), "desc")],
)
def test_a_map_that_no_seed_governs_is_refused(overrides, name):
    with pytest.raises(rlx.UsageError, match=f"draws its `{name}` at random"):
        train(*overrides)


@pytest.mark.parametrize("changes", ["reward", "ending"])
def test_a_replay_that_pays_or_ends_otherwise_is_reported(changes):
    run = extended(*habit("Curriculum", changes=changes), first=320, then=640)
    assert "did not repeat its episodes" in (run / "train.log").read_text()


@pytest.mark.parametrize("threads", [1, 2])
def test_denormals_are_replayed_as_they_were_played(threads):
    base = ("algo=mappo", "env=simple_spread", "env.num_envs=8", "eval.every=0", "eval.episodes=1")
    run = extended(f"threads={threads}", first=128, then=192, base=base)
    assert final_state(run) == final_state(train("threads=1", "steps=192", base=base).path)
