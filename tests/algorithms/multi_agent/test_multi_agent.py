import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import rlx
from rlx.envs.builtin.matrix import deviation_gains

from helpers import QUICK_TEAM, advanced, assert_same_run, curve, extended, final_state, latest, parts_of, train
from teams import Relay

RELAY = ("env=pettingzoo", "env.id=teams:Relay", "threads=1")
LEAVERS = ("env=pettingzoo", "env.id=teams:Leavers", "threads=1")


@pytest.mark.parametrize("shares", [True, False])
@pytest.mark.parametrize(
    ("algo", "actor_sees", "critic_sees"),
    [
        ("decentralized_ac", "", ""),
        ("centralized_ac", "observations", "observations actions"),
        ("ctde_ac", "", "observations actions"),
        ("ippo", "", ""),
        ("mappo", "", "state"),
    ],
)
def test_each_network_sees_what_its_method_says_and_no_more(algo, actor_sees, critic_sees, shares):
    algorithm = advanced(parts_of(*QUICK_TEAM, f"algo={algo}", f"algo.share_parameters={shares}").algorithm, 200)
    layout = algorithm._team.layout
    assert [group.members for group in algorithm.groups] == ([[0, 2], [1]] if shares else [[0], [1], [2]])
    start = np.ones((1, 1, len(layout.blank)), np.float32), np.zeros((1, 1, 3), np.float32)

    def outputs(number, rows, joint):
        (group,) = (group for group in algorithm.groups if number in group.members)
        place = group.members.index(number)
        policy = group.decide(rows, None, None, np.zeros(0), trains=False)["log_p"][0, place]
        return policy.tolist(), group.values(algorithm._with_actions(rows, joint))[0, place]

    def notices(number, which, columns):
        changed = [array.copy() for array in start]
        changed[which][..., columns] += 1
        return [one != other for one, other in zip(outputs(number, *start), outputs(number, *changed), strict=True)]

    for number, agent in enumerate(layout.agents):
        assert notices(number, 0, agent.seen) == [True, True]
        assert notices(number, 1, agent.done) == [False, algo.endswith("_ac")]
        assert notices(number, 0, layout.state) == [False, "state" in critic_sees]
        for other in layout.agents[:number] + layout.agents[number + 1 :]:
            assert notices(number, 0, other.seen) == ["observations" in sees for sees in (actor_sees, critic_sees)]
            assert notices(number, 1, other.done) == [False, "actions" in critic_sees]


@pytest.mark.parametrize("algo", ["ctde_ac", "mappo"])
def test_values_flow_through_time_limits_and_stop_at_terminations_for_each_agent(algo):
    settings = "algo.gamma=0.5", "env.num_envs=2", "algo.train_every=12", "algo.epochs=1", "network.hidden=[]"
    steady = "algo.critic_lr=0.05", "algo.normalise_returns=false", "algo.normalise_observations=false"
    algorithm = parts_of(*LEAVERS, f"algo={algo}", *settings, *steady, "algo.lr_schedule.steps=4800").algorithm
    first = algorithm._with_actions(algorithm.collector.observation[None, :1], np.zeros((1, 1, 3)))
    advanced(algorithm, 4_800)
    assert [group.values(first).item() for group in algorithm.groups] == pytest.approx([2, 1, 4], abs=0.15)
    returns = algorithm.report()
    assert [returns[f"train/return{name}"].item() for name in ("/stayer", "/quitter", "/guest", "")] == [
        6,
        1,
        6,
        13 / 3,
    ]


@pytest.mark.slow
def test_only_a_centralized_actor_learns_from_what_another_agent_sees():
    settings = "env=high_card", "eval.every=0", "eval.episodes=200", "seeds=5"
    runs = (train(f"algo={algo}", *settings, base=["device=cpu"]) for algo in ("centralized_ac", "ctde_ac"))
    central, local = (np.median(list(run.returns.values())) for run in runs)
    assert central > 9
    assert local == pytest.approx(10 * 5 / 8, abs=0.3)


def test_each_agent_learns_from_its_own_reward_within_its_mask():
    found = latest("algo=ippo", *RELAY, "steps=2_000", "algo.gamma=0", "algo.train_every=96", "eval.every=0")
    assert found["eval/return/runner_0"] == 5
    assert found["eval/return/coach"] < 3.5  # It cannot see the card that it is paid for.


@pytest.mark.slow
def test_environments_in_other_processes_give_the_same_run_and_resume():
    alone, shared = (train("algo=mappo", f"env.workers={count}", base=QUICK_TEAM).path for count in (1, 2))
    assert final_state(alone) == final_state(shared)
    assert_same_run(shared, extended("algo=mappo", "env.workers=2", "threads=2", first=320, then=640, base=QUICK_TEAM))


@pytest.mark.parametrize(("crash", "message"), [("raise", "division by zero"), ("exit", "ended with status 3")])
def test_a_failure_in_another_process_is_reported(crash, message, monkeypatch):
    monkeypatch.setenv("HOME_PID", str(os.getpid()))
    with pytest.raises((ZeroDivisionError, rlx.UsageError), match=message):
        latest("algo=ippo", *LEAVERS, "env.workers=2", f"env.kwargs.crash={crash}")


def test_the_gain_from_deviating_is_exact():
    payoffs = np.array([[[3, 3], [0, 5], [1, 0]], [[5, 0], [1, 1], [0, 4]]])
    gains = deviation_gains(payoffs, np.array([[0.25, 0.75]]), np.array([[0.5, 0.5, 0]]))
    # Row's actions pay 1.5 and 3, and column's 0.75, 2 and 3.
    assert np.ravel(gains).tolist() == [3 - 2.625, 3 - 1.375]


def test_prisoners_come_to_defect():
    found = latest("algo=decentralized_ac", "env=prisoners_dilemma", "eval.every=0")
    assert found["nash/gain"] < 0.02
    assert found["eval/return"] == pytest.approx(10, abs=1)


def test_matching_pennies_is_circled_and_evaluated_by_drawing():
    settings = "steps=128_000", "algo.entropy_bonus=0.1", "eval.episodes=1"
    run = train("algo=decentralized_ac", "env=matching_pennies", *settings, base=["device=cpu"]).path
    row, column = (np.array(list(curve(run, f"policy/{name}/0").values())) - 0.5 for name in ("row", "column"))
    assert np.ptp(np.unwrap(np.arctan2(column, row))) > 2 * 2 * np.pi
    assert min(list(curve(run, "nash/gain").values())[-50:]) > 0.05
    # The likeliest actions would give the same result in all ten rounds.
    assert any(abs(result) < 10 for result in curve(run, "eval/return/row").values())


def test_an_actor_is_exported_alone_and_the_policy_speaks_pettingzoo(cli):
    run = train("algo=mappo", "env.kwargs.continuous=true", base=QUICK_TEAM).path
    assert "Did you mean coach" in cli("export", run, "agent=couch")[1]
    assert "several agents" in cli("record", run)[1]
    observations, _ = Relay(continuous=True).reset(seed=0)
    actions = rlx.load_policy(run)(observations)
    assert "name one" in cli("export", run, "--out", "all.onnx")[1]
    assert (cli("export", run)[0], len(list(run.glob("seed_0/*.onnx")))) == (0, 3)
    session = onnxruntime.InferenceSession(run / "seed_0/policy_last_coach.onnx")
    assert [(given.name, given.shape[1:]) for given in session.get_inputs()] == [("observation", [2, 2])]
    assert session.run(None, {"observation": observations["coach"][None]})[0][0] == pytest.approx(actions["coach"])
    assert actions["runner_1"] in (1, 2)


def test_simple_spread_trains_and_has_a_video(cli):
    run = train("algo=mappo", "env=simple_spread", "steps=100", "threads=1", base=["env.num_envs=2", "eval.every=0"])
    status, output = cli("eval", run.path, "episodes=2")
    assert (status, "agent_2" in output, "video_last.gif" in output) == (0, True, True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["algo=dqn", "env=coordination"], "ctde_ac, ippo or mappo"),
        (["algo=mappo", "env=cartpole"], "a2c or ppo"),
        (["algo=mappo", "env=tic_tac_toe"], "alphazero or algo=alphago"),
        (["algo=mappo", "env=pettingzoo", "env.id=teams:leavers_in_turn"], "turn-based.*algo=alphazero"),
        (["algo=mappo", "env=pettingzoo", "env.id=math"], "parallel_env"),
        (["algo=ctde_ac", *RELAY, "env.kwargs.continuous=true"], "ippo or algo=mappo"),
        (["algo=ippo", *RELAY, "env.kwargs.size=3"], "size"),
        (["algo=ippo", "env=matrix", "env.payoffs=[[[1,1],[0,0]],[[0,0]]]"], "full table"),
    ],
)
def test_a_pair_that_does_not_fit_is_refused_with_those_that_would(overrides, message):
    with pytest.raises(rlx.UsageError, match=message):
        latest(*overrides)
    assert not Path("outputs").exists()
