"""The numbers in an episode's last `info`."""

import numpy as np
import pytest

from rlx.envs.infos import MOST_NAMES, InfoMeans, numbers_in, team_numbers_in

from helpers import QUICK, QUICK_ON_POLICY, assert_same_run, curve, extended, latest, train

CHATTY = ("env=gym", "env.id=own_envs:Chatty")


def test_every_number_is_logged_under_a_harmless_name():
    found = latest(*QUICK, *CHATTY, "eval.episodes=25")
    expected = {"a_b_c_": 1, "_/_/up": 2, "_array": 3, "7": 4, "a_b": 5, "a_b_": 6}
    expected |= {"is_success": 1, "cost/fuel": 2.5, "cost/deep/er": 3, "long": 8}
    for kind in ("train", "eval"):
        infos = {tag.removeprefix(f"{kind}/info/"): x for tag, x in found.items() if tag.startswith(f"{kind}/info/")}
        assert infos == expected | {"steps": found[f"{kind}/episode_length"]}


@pytest.mark.parametrize("limit", ["env.time_limit=3", "eval.max_steps=3"])
def test_an_episode_that_rlx_ends_gives_the_info_of_that_step(limit):
    found = latest(*QUICK_ON_POLICY, "algo=ppo", *CHATTY, "env.kwargs.length=9", limit)
    assert (found["train/info/steps"], found["eval/info/steps"]) == (3 if "env" in limit else 9, 3)


def test_they_are_each_seeds_own_and_survive_a_resume_between_two_rows():
    settings = (*CHATTY, "seeds=2", "env.kwargs.length=null")
    run = train(*settings).path
    assert curve(run, "train/info/steps", 1) == curve(run, "train/episode_length", 1)
    assert_same_run(run, extended(*settings, first=320, then=640), seeds=2)

    means, later = InfoMeans(2), InfoMeans(2)
    means.add({0: {"x": 1}, 1: {"x": 2, "y": 5}, 2: {"y": 7}}, copies_per_seed=2)
    later._totals = means.get_state()["_totals"]
    later.add({0: {"x": 6}}, copies_per_seed=2)
    np.testing.assert_equal(later.take("train"), {"train/info/x": [3, np.nan], "train/info/y": [5, 7]})


def test_a_team_has_the_mean_and_each_agents():
    infos = {"a": {"won": True}, "b": {"won": False, "fuel": 2}, "common": {"round": 3}}
    expected = {"won": 0.5, "won/a": 1, "won/b": 0, "fuel": 2, "fuel/b": 2, "common/round": 3}
    assert team_numbers_in(infos, {"a": "a", "b": "b"}) == expected


def test_an_info_without_end_is_cut_short(caplog):
    info = {"x": 1}
    info["again"] = info
    assert len(numbers_in(info)) == 4
    (means := InfoMeans(1)).add({0: {f"episode_{number}": 1 for number in range(500)}}, copies_per_seed=1)
    assert (len(means.take("train")), len(caplog.records)) == (MOST_NAMES, 1)
