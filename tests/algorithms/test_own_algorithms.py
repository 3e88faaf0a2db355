"""However an algorithm is written, it learns as in eager torch, keeps its seeds apart and resumes exactly."""

from pathlib import Path

import numpy as np
import pytest

import rlx

from helpers import (
    BRIEF,
    QUICK,
    QUICK_ON_POLICY,
    advanced,
    assert_same_run,
    curve,
    extended,
    parts_of,
    probe,
    train,
    weights,
)

DQN = (*QUICK, "algo.batch_size=8", "algo.lr=1e-3", "algo.adam_eps=1e-3", "steps=320", "eval.every=160")
CASES = {
    "Counts": (DQN, "it changes Counts.calls"),
    "Normalises": (DQN, "it changes Average.value"),
    "ReadsTheStep": (DQN, "ReadsTheStep.steps keeps changing"),
    "Scheduled": ((*DQN, "algo.scale={start:1,end:0,steps:320}"), None),
    "KeepsHistory": (DQN, None),
    "Explores": (DQN, "cannot be traced"),
    "Boltzmann": (DQN, None),
    "DelayedActor": ((*QUICK_ON_POLICY, "algo=a2c", "algo.train_every=32", "steps=320", "eval.every=160"), None),
}


def own(name):
    return f"algo._target_=own_algorithms:{name}"


@pytest.mark.parametrize("name", CASES)
def test_it_compiles_where_it_can_resumes_exactly_and_learns_what_one_eager_seed_does(name):
    base, cause = CASES[name]
    settings = own(name), "compile=true", "seeds=2"
    straight = train(*settings, base=base).path
    lines = [line for line in (straight / "train.log").read_text().splitlines() if "eager torch," in line]
    assert [cause in line for line in lines] == [True] * bool(cause)
    assert_same_run(straight, extended(*settings, first=160, then=320, base=base), seeds=2)
    alone = train(own(name), "compile=eager", "seed=1", base=base).path
    np.testing.assert_allclose(weights(straight, 1), weights(alone, 1), atol=1e-5)


def test_a_scheduled_tensor_follows_the_steps():
    run = train(own("Scheduled"), "log.every=8", base=CASES["Scheduled"][0]).path
    scales = curve(run, "train/scale")
    assert [scales[step] for step in (80, 240)] == pytest.approx([1 - 76 / 320, 1 - 236 / 320])


def test_each_update_logs_its_own_loss():
    run = train(own("DelayedActor"), base=CASES["DelayedActor"][0]).path
    assert len(curve(run, "train/loss")) == len(curve(run, "train/actor_loss")) == 2


@pytest.mark.parametrize("replay", ["uniform", "prioritized"])
def test_an_off_policy_method_of_ones_own_learns_true_values_within_the_mask(replay, cli):
    Path("configs/algo").mkdir(parents=True)
    keys = "gamma: 0.9, n_step: 1, batch_size: 32, learning_starts: 50, train_every: 4, updates: 1"
    Path("configs/algo/minimal.yaml").write_text(f"{{_target_: 'own_algorithms:Minimal', {keys}}}")
    settings = *BRIEF, "algo=minimal", *probe("Forbidden"), f"replay={replay}", "steps=3000", "network.hidden=[16]"
    result = rlx.train(*settings, "eval.every=0", config_dir="configs", quiet=True)
    assert result.objective == 5
    assert result.summaries[0]["latest"]["value/predicted"] == pytest.approx(10, rel=0.05)


def test_print_works_inside_an_eager_loss(capsys):
    algorithm = parts_of(*DQN, own("Counts"), "compile=eager").algorithm
    loss = algorithm.loss
    algorithm.loss = lambda networks, batch: print(batch.reward.sum().item()) or loss(networks, batch)
    while algorithm.steps < 96:
        algorithm.iterate(96)
    assert capsys.readouterr().out == "8.0\n" * 4


def test_a_saved_policy_has_the_attributes_that_it_reads_as_its_own_seed_left_them():
    result = train(own("Explores"), "seeds=2", "eval.max_steps=1", base=DQN)
    blank = np.zeros((1, 4), np.float32)
    bonuses = [rlx.load_policy(result.path, seed).parts.algorithm.act(blank, None)[1].item() for seed in range(2)]
    live = advanced(parts_of(*DQN, own("Explores"), "seeds=2").algorithm, 320)
    assert bonuses == live.act(np.zeros((2, 4), np.float32), None)[1].tolist()
    assert 0 != bonuses[0] != bonuses[1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("Forgotten", "Nothing trains Forgotten.predictor"),
        ("OwnOptimiser seeds=2", "All seeds would share OwnOptimiser.predictor"),
        ("Averages replay=rank", "for each row"),
        ("Broadcasts", "as when a column"),
        ("Misnames", "Nothing calls Misnames.compute_loss"),
        ("Differentiates", "calls backward"),
        ("ExploresByValues", "explore must give whole numbers"),
        ("ChoosesBare", "must return rlx.Choice"),
        ("Explores algo.size=200_000 seeds=2", "All seeds would write to one Explores.counts"),
        ("Explores algo.size=200_000 seeds=2 algo.in_torch=true", "All seeds would write to one Explores.counts"),
    ],
)
def test_a_mistake_that_would_pass_in_silence_is_refused(settings, words):
    with pytest.raises(rlx.UsageError, match=words):
        train(*own(settings).split())
