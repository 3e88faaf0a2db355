"""Dynamic programming, against the answers of Sutton and Barto (2018) and on users' own models."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import rlx
from rlx.envs.mdp import bellman
from rlx.envs.mdp.model import Model

from helpers import curve, events, probe, train, values

RANDOM_POLICY = [0, -14, -20, -22, -14, -18, -20, -20, -20, -20, -18, -14, -22, -20, -14, 0]
ROBOT = """\
start: high
terminal: [off]
transitions:
  high:
    search:
      - {to: high, probability: 1/2, reward: 3}
      - {to: low, probability: 0.5, reward: 3}
  low:
    search: {to: off, reward: 1e1}
    recharge: {to: high}
"""


def plan(*overrides):
    return train(*overrides, base=["device=cpu"]).path


def planned_values(*overrides):
    return [value for value, _ in values(plan(*overrides)).values()]


def own_mdp(text, *overrides):
    Path("robot.yaml").write_bytes(text.encode())
    return plan("algo=value_iteration", "env=mdp", "env.file=robot.yaml", "algo.gamma=0.5", *overrides)


@pytest.mark.parametrize("update", ["in_place", "synchronous", "solve"])
def test_the_random_policy_on_the_small_grid(update):
    found = planned_values("algo=policy_evaluation", "env=gridworld", f"algo.update={update}")
    assert found == pytest.approx(RANDOM_POLICY, abs=1e-6)


def test_a_synchronous_sweep_reads_only_the_old_values():
    two_sweeps = ("algo=policy_evaluation", "env=gridworld", "steps=2")
    assert planned_values(*two_sweeps, "algo.update=synchronous")[:4] == [0, -1.75, -2, -2]
    assert planned_values(*two_sweeps, "steps=1")[:4] == [0, -1, -1.25, -1.3125]


@pytest.mark.parametrize(
    ("algo", "top_row"),
    [
        ("policy_evaluation", [3.3, 8.8, 4.4, 5.3, 1.5]),
        ("policy_iteration", [22.0, 24.4, 22.0, 19.4, 17.5]),
        ("value_iteration", [22.0, 24.4, 22.0, 19.4, 17.5]),
    ],
)
def test_the_grid_with_jumps(algo, top_row):
    assert np.round(planned_values(f"algo={algo}", "env=gridworld", "env.layout=jumps")[:5], 1).tolist() == top_row


def test_the_random_walk():
    assert planned_values("algo=policy_evaluation", "env=random_walk")[1:6] == pytest.approx(np.arange(1, 6) / 6)


@pytest.mark.parametrize("algo", ["policy_iteration", "value_iteration"])
def test_gymnasiums_table_is_the_model_and_a_grid_is_drawn(algo):
    run = plan(f"algo={algo}", "env=cliff_walking")
    assert values(run)["36"] == (pytest.approx(-13), "0")
    assert list(curve(run, "eval/return").values()) == [-13]
    assert list(curve(run, "value/error").values())[-1] < 1e-9
    width, height = Image.open(run / "seed_0/values.png").size
    assert width > 2 * height
    assert any(value.tag == "value/grid" for event in events(run / "seed_0") for value in event.summary.value)


def test_shaping_shifts_values_by_the_potential():
    plain = planned_values("algo=value_iteration", "env=gridworld")
    shaped = planned_values("algo=value_iteration", "env=gridworld", "reward.potential=builtins:float")
    assert shaped[1:15] == pytest.approx(np.array(plain[1:15]) - np.arange(1, 15))


@pytest.mark.parametrize(
    "text", [ROBOT, ROBOT.replace("\n", "\r\n"), "\ufeff" + ROBOT, "\n---\n" + ROBOT.replace("reward", "Reward")]
)
def test_an_own_mdp_however_it_is_saved(text):
    assert values(own_mdp(text)) == {
        "high": (pytest.approx(22 / 3), "search"),
        "low": (pytest.approx(10), "search"),
        "off": (0, "search"),
    }


def test_a_state_name_stays_text_in_the_spreadsheet():
    assert not any(name.startswith("=") for name in values(own_mdp(ROBOT.replace("low", "=1+1"))))


def test_a_run_refuses_an_mdp_that_has_changed():
    run = own_mdp(ROBOT, "steps=1")
    Path("robot.yaml").write_text(ROBOT.replace("1e1", "11"))
    with pytest.raises(rlx.UsageError, match="has changed"):
        rlx.resume(run, "steps=5")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("1/2", "0.4", "action search in state high sum to 0.9"),
        ("to: low", "to: lwo", "unknown state lwo. Did you mean low"),
        ("1/2", "-1/2", "at least 0"),
        ("reward: 3", "rewrd: 3", "Did you mean reward"),
        ("recharge", "search", "search appears a second time on line 10"),
        ("1e1", "1,5", "unknown key 5"),
        ("start: high", "start: off", "cannot start in a terminal state"),
        (ROBOT, "", "start and transitions"),
    ],
)
def test_a_mistake_in_an_own_mdp_is_named(old, new, words):
    with pytest.raises(rlx.UsageError, match=words):
        own_mdp(ROBOT.replace(old, new))
    assert not Path("outputs").exists()


def test_an_endless_gain_with_no_discount_is_refused():
    with pytest.raises(rlx.UsageError, match="its value is infinite"):
        own_mdp(ROBOT, "algo.gamma=1")


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (("algo=value_iteration", "env=blackjack"), "has none"),
        (("algo=policy_iteration", *probe("Loop")), "has none"),
        (("algo=policy_evaluation", "env=gridworld", "algo.policy=0"), "never ends an episode from state 1"),
        (("algo=value_iteration", "env=gridworld", "env.layout=jumps", "algo.gamma=1"), "no policy ever ends"),
        (("algo=value_iteration", "env=gridworld", "episodes=5"), "plays no episodes"),
    ],
)
def test_what_cannot_be_planned_is_refused(overrides, words):
    with pytest.raises(rlx.UsageError, match=words):
        plan(*overrides)


class RawRewards:
    clip = False

    def __call__(self, outcome, *_):
        return outcome.reward


def random_mdp(kind, gamma, states=1200):
    """Each of two actions leads to three states, which are random ones unless `kind` says otherwise."""
    random = np.random.default_rng(0)
    targets = random.integers(states, size=(states, 2, 3))
    chain = (np.arange(states)[:, None, None] + [-1, 0, 1]).clip(0, states - 1)
    first_of_chain = {"chain": 0, "half a chain": states // 2}.get(kind, states)
    targets[first_of_chain:] = chain[first_of_chain:]
    if kind == "islands":
        targets = targets % 40 + np.arange(states)[:, None, None] // 40 * 40
    chances = (0.98, 0.01, 0.01) if kind == "nearly certain" else (0.3, 0.4, 0.3)
    table = [
        [
            [(p, -random.random(), 0.0, to, gamma == 1 and to % 400 == 0) for p, to in zip(chances, row, strict=True)]
            for row in rows
        ]
        for rows in targets.tolist()
    ]
    model = Model.of_table(table, None, range(states), range(2))
    return bellman.Bellman(SimpleNamespace(model=model, first_state=0), RawRewards(), gamma)


@pytest.mark.parametrize("gamma", [0.9, 0.99999, 1])
@pytest.mark.parametrize("kind", ["random", "nearly certain", "half a chain", "chain"])
def test_a_large_mdp_is_solved_to_rounding_error_with_no_dense_factors(kind, gamma, monkeypatch):
    sizes, factorise = [], bellman._factorise

    def counted(system):
        sizes.append((factors := factorise(system)).nnz)
        return factors

    monkeypatch.setattr(bellman, "_factorise", counted)
    equations = random_mdp(kind, gamma)
    found = equations.optimal_values()
    assert max(sizes) < 20 * len(found)
    monkeypatch.setattr(bellman, "_FEW_STATES", len(found))
    np.testing.assert_allclose(found, random_mdp(kind, gamma).optimal_values(), rtol=1e-9)


def test_the_exact_solution_ends_where_gamma_is_so_near_1_that_actions_tie(monkeypatch):
    equations, solves = random_mdp("islands", 1 - 1e-9), iter(range(50))
    solve = equations.solve
    monkeypatch.setattr(equations, "solve", lambda policy: (next(solves), solve(policy))[1])
    found = equations.optimal_values()
    np.testing.assert_allclose(equations.action_values(found).max(axis=1), found, rtol=1e-9)
