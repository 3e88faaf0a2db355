"""How groups are named, and what is said to differ between them."""

from pathlib import Path

from rlx.run.changes import apply_changes

from helpers import config_of


def labels_and_seeds(comparison):
    return [(row["label"], row["seeds"]) for row in comparison.rows]


def test_every_setting_that_differs_is_listed(cli, fake_run, figures):
    fake_run("a", [[3]], "algo=double_dqn", "env.kwargs.map={rows:[1,2]}", "eval.episodes=5")
    fake_run("b", [[2]], "network.hidden=[8,8]", "env.kwargs.map=null", "eval.episodes=5", "log.every=7")
    fake_run("c", [[1]], "network.hidden=[8,8]", "eval.episodes=6")
    listed = cli("compare", "runs")[1].partition("Settings that differ:\n")[2].partition("\n\n")[0]
    lines = [" ".join(line.split()) for line in listed.splitlines()]
    assert lines[1].endswith("(double_dqn), [8,8] (dqn)")
    assert lines[:1] + lines[2:] == [
        "algo.double true (double_dqn), false (dqn)",
        "eval.episodes 5 (#1-2), 6 (#3)",
        "only double_dqn env.kwargs.map.rows=[1,2]",
        "only #2 env.kwargs.map=null",
    ]


def test_a_name_labels_a_group_and_neither_pools_nor_splits_it(compare, fake_run):
    fake_run("a", [[4]], "name=mine", "algo.loss=huber")
    fake_run("b", [[3]], "name=mine", "algo.loss=squared")
    fake_run("c", [[2]], "name=first", "algo.noisy=true")
    fake_run("d", [[2]], "name=second", "algo.noisy=true", first_seed=1)
    assert labels_and_seeds(compare()) == [
        ("mine algo.loss=huber", 1),
        ("mine algo.loss=squared", 1),
        ("first / second", 2),
    ]


def test_a_seed_run_again_under_another_name_or_machine_is_compared_with_itself(compare, fake_run):
    fake_run("a", [[5]], "name=before")
    fake_run("b", [[4]], "name=after")
    fake_run("c", [[3]], "name=speed", "algo.noisy=true", "threads=1")
    fake_run("d", [[2]], "name=speed", "algo.noisy=true", "threads=2")
    fake_run("e", [[1]], "algo=double_dqn", "threads=1")
    fake_run("f", [[1]], "algo=double_dqn", "threads=2", first_seed=1)
    expected = [("before", 1), ("after", 1), ("speed threads=1", 1), ("speed threads=2", 1), ("double_dqn", 2)]
    assert labels_and_seeds(compare()) == expected


def test_labels_stay_short_where_much_differs(compare, fake_run):
    many = [f"env.kwargs.{key}=1" for key in "abcdefg"]
    fake_run("a", [[3]], "algo.lr=0.001234567890123", *many)
    fake_run("b", [[2]], "algo.lr=0.001231111111111")
    fake_run("c", [[1]], "algo=double_dqn")
    assert [row["label"] for row in compare().rows] == ["dqn algo.lr=0.001235", "dqn algo.lr=0.001231", "double_dqn"]


def test_a_config_stored_without_a_name_is_pooled_with_new_ones(compare, fake_run):
    fake_run("old", [[1]])
    fake_run("new", [[1]], first_seed=1)
    file = Path("runs/old/config.yaml")
    before, after = file.read_text().split("\nname: null")
    file.write_text(before + after)
    assert labels_and_seeds(compare()) == [("dqn", 2)]


def test_a_name_is_text_and_can_change_on_resuming():
    config = config_of("name=12")
    assert (config.name, apply_changes(config, {"name": "new"}).name) == ("12", "new")
