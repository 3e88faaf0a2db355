"""What must hold for every file in conf/algo."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rlx
from rlx.analysis.comparison import compare
from rlx.config.catalog import Catalog
from rlx.config.compose import hydra_config

from helpers import ALGORITHMS, assert_same_run, config_of, final_state, parts_of, rows, train, weights

NAMED_ENVIRONMENTS = [name for name in Catalog().options("env") if name != "gym"]
TAGS = {
    *("train/return", "train/episode_length", "train/loss", "train/td_error", "train/epsilon"),
    *("eval/return", "value/predicted", "value/realised", "value/overestimation"),
}


@pytest.fixture(params=ALGORITHMS)
def algo(request):
    return f"algo={request.param}"


@pytest.mark.parametrize("env", NAMED_ENVIRONMENTS)
def test_it_builds_with_numbers_tuned_for_each_environment(algo, env):
    overrides = [algo, f"env={env}", *["env.game=qbert"] * (env == "atari")]
    # Hydra passes over a missing optional file in silence.
    choices = hydra_config(overrides, Catalog()).hydra.runtime.choices
    assert any(
        Path(__file__, f"../../conf/{group.partition('@')[0]}/{env}.yaml").resolve().exists()
        for group in choices
        if group.startswith("tuned/")
    )
    assert parts_of(*overrides, "env.num_envs=1").algorithm.steps == 0


def test_its_name_means_its_method_on_every_environment(algo):
    def switches(env):
        config = config_of(algo, f"env={env}", *{"gym": ["env.id=x"], "atari": ["env.game=x"]}.get(env, []))
        chosen = [config.algo.get(key) for key in ("double", "dueling", "n_step")]
        return *chosen, config.algo.get("target") == "none", config.names["replay"], config.reward.potential

    assert {switches(env) for env in NAMED_ENVIRONMENTS} == {switches("gym")}


def test_it_logs_the_common_tags_and_repeats_with_its_seed(algo):
    first, again, other = train(algo), train(algo), train(algo, "seed=1")
    assert {tag for _, tag, _ in rows(first.path)} >= TAGS
    assert_same_run(first.path, again.path)
    assert not np.array_equal(weights(first.path), weights(other.path, 1))


def test_watching_it_does_not_change_what_it_learns(algo):
    watched = train(algo, "eval.every=64", "log.every=32", "checkpoint.every=100")
    unwatched = train(algo, "eval.every=0", "log.every=0", "checkpoint.every=0")
    assert final_state(watched.path) == final_state(unwatched.path)


def test_a_seed_learns_the_same_alone_as_among_others(algo):
    together, alone = train(algo, "seed=4", "seeds=3"), train(algo, "seed=5")
    np.testing.assert_allclose(weights(together.path, 5), weights(alone.path, 5), atol=1e-4)
    episodes = [[row for row in rows(run.path, 5) if "return" in row[1]] for run in (together, alone)]
    assert episodes[0] == episodes[1]


def test_it_resumes_exactly(algo):
    straight, stopped = train(algo, "seeds=2"), train(algo, "seeds=2", "steps=320")
    rlx.resume(stopped.path, "steps=640", quiet=True)
    assert_same_run(straight.path, stopped.path, seeds=2)


def test_its_run_can_be_evaluated_exported_and_compared(algo, cli):
    run = train(algo, "seeds=2").path
    assert cli("eval", run, "seed=1")[0] == cli("export", run, "seed=1")[0] == 0
    assert Image.open(run / "seed_1/video_last.gif").n_frames > 2
    assert (run / "seed_1/policy_last.onnx").exists()
    (row,) = compare([run]).rows
    assert row["seeds"] == 2
    assert row["return_low"] <= row["return"] <= row["return_high"]
