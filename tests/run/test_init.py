import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import rlx
from rlx.run.init import initialise

from helpers import (
    BRIEF,
    QUICK,
    QUICK_ALPHAZERO,
    QUICK_ON_POLICY,
    QUICK_TEAM,
    advanced,
    assert_same_run,
    extended,
    parts_of,
    stack_of,
    train,
    weights,
)

SMALL = ("network.hidden=[8,8]", "compile=eager", "algo.train_every=32")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Its folder is named as a sweep's job is."""
    folder = tmp_path_factory.mktemp("init") / "0_algo=dqn,algo.lr=0.002"
    return train(*SMALL, "seed=3", "seeds=2", f"run_dir={folder}").path


def started(*overrides):
    parts = parts_of(*overrides)
    return parts.algorithm, initialise(parts)


def row_of(stack, seed_index):
    return np.concatenate([tensor[seed_index].numpy().ravel() for tensor in stack.by_name().values()])


def test_every_copy_of_the_network_starts_from_the_source(source):
    settings = ("algo=double_dqn", "algo.average_steps=100", "seed=4", "seeds=3", f"init={source}")
    algorithm, remark = started(*QUICK, *SMALL, *settings)
    assert list(algorithm.backend.stacks) == ["online", "target", "average"]
    for stack in algorithm.backend.stacks.values():
        for seed_index, seed in enumerate([4, 3, 4]):
            assert np.array_equal(row_of(stack, seed_index), weights(source, seed))
    assert "seeds 4, 3, at step 640" in remark


def test_a_path_can_name_one_seed_and_one_of_its_policies(source):
    algorithm, remark = started(*QUICK, *SMALL, "seeds=2", f"init={source}/seed_4/policy_best.npz")
    assert all(np.array_equal(row_of(stack_of(algorithm), index), weights(source, 4, "best")) for index in (0, 1))
    assert "best policy" in remark


def test_a_resume_needs_the_source_only_until_there_is_a_checkpoint(source, cli):
    shutil.copytree(source, "copy")
    straight, short = (
        train(*SMALL, "init=copy", f"steps={steps}", "algo.lr_schedule.steps=1").path for steps in (640, 8)
    )
    resumed = extended(*SMALL, "init=copy", "algo.lr_schedule.steps=1", first=320, then=640)
    assert_same_run(straight, resumed)
    assert np.array_equal(weights(short)[:32], weights(source, 4)[:32])
    for file in [*straight.glob("checkpoints/*"), *straight.glob("seed_0/*")]:
        file.unlink()  # As if it had been killed at once.
    assert np.array_equal(weights(rlx.resume(straight, quiet=True).path), weights(resumed))
    shutil.rmtree("copy")
    assert cli("resume", resumed, "steps=800")[0] == 0


def test_running_statistics_go_on_from_the_source():
    settings = ("algo=ppo", "compile=eager", "algo.normalise_observations=true", "algo.normalise_returns=true")
    source = train(*settings, "algo.epochs=1", "steps=960", base=QUICK_ON_POLICY).path
    algorithm, _ = started(*QUICK_ON_POLICY, *settings, "seed=9", "algo.train_every=8", f"init={source}")
    buffers = stack_of(algorithm).buffers
    before = {name: buffers[name].clone() for name in ("normaliser.scale", "normaliser.shift", "scale")}
    advanced(algorithm, 8)
    for name, old in before.items():
        assert not torch.equal(buffers[name], old)
        torch.testing.assert_close(buffers[name], old, rtol=0.02, atol=0.02)


def test_a_cloned_policy_starts_ppo_with_a_new_critic(recording, cli):
    source = train("algo=behavior_cloning", f"algo.dataset={recording}", "compile=eager", base=BRIEF).path
    algorithm, remark = started(*QUICK_ON_POLICY, "algo=ppo", f"init={source}")
    observations = torch.randn(5, 4)
    assert torch.equal(algorithm.actor(0)(observations)[1], rlx.load_policy(source).module(observations)[1])
    assert remark.endswith("critic.")
    assert "activation: relu  # the run in init" in re.sub(
        " +#", "  #", cli("train", "algo=ppo", f"init={source}", "--show")[1]
    )


def test_a_support_that_has_widened_stays_wide():
    settings = ("algo=c51", *SMALL, "reward.scale=100", "algo.v_min=null", "algo.v_max=null")
    algorithm, _ = started(*QUICK, *settings, f"init={train(*settings, 'steps=160').path}")
    support = stack_of(algorithm).buffers["value_head.support"]
    before = support.clone()
    assert before.max() > 800
    advanced(algorithm, 12)
    assert torch.equal(support, before)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("network.hidden=[8,4]", "weight is shaped [8, 8] there and [4, 8] here"),
        ("network.hidden=[8,8,8]", "it has no features.torso"),
        ("network.hidden=[8]", "match it with network.hidden=[8,8]."),
        ("network.activation=tanh", "match it with network.activation=relu."),
        ("algo.dueling=true", "match it with algo.dueling=false."),
        ("env=acrobot", "That is algo=dqn on CartPole-v1"),
        ("algo=ppo", "does not fit"),
        ("init=nowhere", "init cannot be read"),
    ],
)
def test_a_misfit_is_named_before_anything_is_written(source, change, cause, cli):
    status, output = cli("train", *BRIEF, f"init={source}", change, "run_dir=run")
    assert (status, output.count("\n"), Path("run").exists()) == (2, 1, False) and cause in output


@pytest.mark.slow
def test_both_tables_of_double_q_learning_start_from_one():
    source = train("algo=q_learning", "env=cliff_walking", base=BRIEF).path
    algorithm, _ = started(*BRIEF, "algo=double_q_learning", "env=cliff_walking", "algo.lr=null", f"init={source}")
    agent = algorithm._store.agent
    assert all(np.array_equal(table.ravel(), weights(source)) for table in agent.q[0])
    assert agent.visits.min() == 4  # 640 steps over 48 × 4 entries.


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        ("algo=mappo", *QUICK_TEAM),
        ("algo=alphazero", *QUICK_ALPHAZERO, "steps=40"),
        ("algo=rainbow", *QUICK),
        ("algo=bootstrapped_dqn", *QUICK),
        ("algo=dqn", *QUICK, "network=custom", "network._target_=own_networks:CentresOnFirstBatch"),
        ("algo=value_iteration", "env=frozen_lake", "eval.episodes=2"),
    ],
    ids=lambda settings: settings[0],
)
def test_each_family_starts_with_the_policy_that_it_is_given(settings):
    source = train("seeds=2", base=settings).path
    algorithm, _ = started(*settings, "seed=1", f"init={source}")
    loaded = rlx.load_policy(source, 1).parts.algorithm
    assert all(torch.equal(tensor, loaded.policies()[name]) for name, tensor in algorithm.policies().items())
    assert str(algorithm.get_policy_attributes(0)) == str(loaded.get_policy_attributes(0))
    assert train(f"init={source}", base=settings).is_over


@pytest.mark.slow
def test_a_sweep_checks_each_source_and_a_comparison_tells_them_apart(source, cli):
    shutil.copytree(source, "first")
    sweep = ("train", "-m", *QUICK, *SMALL, "run_dir=sweep")
    assert "In the job init=second: init cannot be read" in cli(*sweep, "init=first,second")[1]
    assert cli(*sweep, "init=first,null")[0] == 0
    assert "Starting from" in Path("sweep/0_init=first/train.log").read_text()
    assert "init=null" in cli("compare", "sweep")[1]
