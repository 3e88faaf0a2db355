"""Final scores: against a swept number, and over several environments."""

import numpy as np
import pytest

from rlx.analysis.statistics import interquartile_mean, stratified_interquartile_mean


@pytest.mark.parametrize(
    ("numbers", "scale"), [((1e-4, 1e-3, 1e-2), "log"), ((0.1, 0.3, 0.5), "linear"), ((0, 1e-3, 1e-2, 0.1), "symlog")]
)
def test_a_swept_number_has_a_line_for_each_other_setting(numbers, scale, compare, fake_run, figures):
    for index, number in enumerate(numbers):
        for loss, score in (("huber", index), ("squared", -index)):
            fake_run(f"{loss}{index}", [[9, score]], f"algo.tau={number}", f"algo.loss={loss}")
    compare()
    assert list(figures) == ["against_algo.tau"]
    (axes,), (legend,) = figures["against_algo.tau"].axes, figures["against_algo.tau"].legends
    lines = {text.get_text(): line.get_xydata().tolist() for text, line in zip(legend.texts, axes.lines, strict=True)}
    assert lines == {
        "dqn algo.loss=huber": [[number, index] for index, number in enumerate(numbers)],
        "dqn algo.loss=squared": [[number, -index] for index, number in enumerate(numbers)],
    }
    assert axes.get_xscale() == scale


def test_the_trials_of_a_search_are_not_joined(compare, fake_run, figures):
    for trial in (1, 2, 3):
        fake_run(str(trial), [[trial]], f"algo.lr={trial}", f"algo.gamma={1 / trial}")
    compare()
    styles = {name: figure.axes[0].lines[0].get_linestyle() for name, figure in figures.items()}
    assert styles == {"against_algo.lr": "None", "against_algo.gamma": "None"}


def test_the_aggregate_matches_hand_computed_values(compare, fake_run):
    fake_run("a", [[0, 10], [0, 6]], "env.id=A")
    fake_run("b", [[-200, -180], [-200, -160]], "env.id=B")
    fake_run("c", [[0, 1], [0, 3]], "env.id=A", "algo=double_dqn")
    fake_run("d", [[-100, -190], [-200, -200]], "env.id=B", "algo=double_dqn")
    fake_run("e", [[1000]], "env.id=A", "name=partial", "algo.noisy=true")
    fake_run("f", [[1000]], "env.id=B", "name=partial", "algo.noisy=true", status="running")
    result = compare()
    assert result.aggregate.ranges == {"A": (0, 10), "B": (-200, -100)}
    # The middle two of 1, 0.6, 0.2 and 0.4, and of 0.1, 0.3, 0.1 and 0.
    scores = [(score.label, score.seeds, score.estimate.value) for score in result.aggregate.scores]
    assert scores == [("dqn", 4, pytest.approx(0.5)), ("double_dqn", 4, pytest.approx(0.1))]
    assert result.notes[0].endswith("not finished in all of its environments: partial.")


def test_a_method_is_what_was_typed_whatever_each_environment_tunes(compare, fake_run):
    for env, tuned in (("A", "algo.batch_size=8"), ("B", "algo.batch_size=16")):
        fake_run(f"{env}1", [[0, 2]], f"env.id={env}", tuned, "algo.noisy=true")
        fake_run(f"{env}2", [[0, 1]], f"env.id={env}", tuned)
    result = compare()
    scores = [(score.label, score.estimate.value) for score in result.aggregate.scores]
    assert scores == [("dqn algo.noisy=true", 1), ("dqn", 0.5)]
    assert result.notes == ["In the aggregate, a method's settings differ by environment in algo.batch_size."]


def test_the_aggregate_of_atari_games_is_human_normalised(compare, fake_run):
    fake_run("a", [[-3.05]], "env=pong")
    fake_run("b", [[30.5]], "env=pong", "env.game=breakout")
    assert compare().aggregate.scores[0].estimate.value == pytest.approx(0.75)


def test_the_stratified_bootstrap_agrees_with_resampling_one_by_one():
    rng = np.random.default_rng(1)
    strata = rng.normal(size=(3, 5)) + np.array([[0], [1], [10]])
    resamples = np.sort(np.hstack([rng.choice(stratum, (20_000, 5)) for stratum in strata]))
    value, *ends = stratified_interquartile_mean(list(strata))
    assert value == pytest.approx(interquartile_mean(strata.ravel()).value)
    assert ends == pytest.approx(np.quantile(resamples[:, 3:-3].mean(axis=1), [0.025, 0.975]), abs=0.05)


def test_an_environment_with_more_seeds_weighs_no_more():
    assert stratified_interquartile_mean([np.zeros(2), np.ones(30)]).value == pytest.approx(0.5)
