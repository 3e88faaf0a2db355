import re
from pathlib import Path

import pytest

from helpers import slow_but


def test_the_trip_has_a_target_of_900_and_an_error_of_100(cli):
    status, output = cli("explain", "update", "--updates", "3")
    assert status == 0
    assert "V(New York) = 1,000" in output
    assert "r + γ V(Washington) = 300 + 1 × 600 = 900" in output
    assert "1,000 − 900 = 100" in output
    assert "V(New York) ← 1,000 − 0.5 × 100 = 950" in output
    assert "300 + 1 × 550 = 850" in output  # The second leg has been learned from since.
    assert not any(Path().iterdir())


MDP = """
start: a
terminal: [end]
transitions:
  a: {good: {to: b, reward: 1}, bad: {to: b, reward: 1}}
  b: {good: {to: end, reward: 10}, bad: {to: end, reward: -10}}
"""


@pytest.mark.parametrize("algo", ["sarsa", "q_learning", "expected_sarsa"])
def test_each_method_bootstraps_from_its_own_next_value(algo, cli):
    Path("two.yaml").write_text(MDP)
    settings = "env=mdp", "env.file=two.yaml", "algo.epsilon=1", "algo.lr=1", "algo.lr_schedule=1", "algo.gamma=0.5"
    _, output = cli("explain", "update", f"algo={algo}", *settings, "--after", "40", "--updates", "30")
    expected = {
        "sarsa": {"Q(b, good) = 1 + 0.5 × 10 = 6", "Q(b, bad) = 1 + 0.5 × (−10) = −4"},
        "q_learning": {"max Q(b, ·) = 1 + 0.5 × 10 = 6"},
        "expected_sarsa": {"Σ π(a) Q(b, a) = 1 + 0.5 × 0 = 1"},
    }
    assert set(re.findall(r"r \+ γ (.*)", output)) == expected[algo]


def test_an_equal_bias_changes_no_choice_and_an_uneven_one_does(cli):
    Path("two.yaml").write_text(MDP)
    _, output = cli("explain", "bias", "env=mdp", "env.file=two.yaml", "--size", "20")
    rows = {line.split()[0]: line.split()[1:] for line in output.splitlines()[-3:]}
    assert rows["equal"] == ["20.00", "0.0%", "0.000"]
    # Two draws from 0 to 40 must differ by over 20, the wrong way round: one time in eight.
    assert float(rows["uneven"][1].rstrip("%")) == pytest.approx(12.5, abs=3)
    assert float(rows["uneven"][2]) == pytest.approx(20 / 8, abs=0.6)


REFUSED = [
    ("update algo=dqn env=cartpole", "follows algo=q_learning, sarsa or expected_sarsa"),
    ("update algo.n_step=2", "one-step updates"),
    ("update algo.initial_value=[1,2]", "lists 2 values, but there are 3 states"),
    ("bias env=blackjack", "has no model"),
    ("bias env=trip", "no action is worse"),
]


@pytest.mark.parametrize("case", slow_but(REFUSED[1:3], REFUSED))
def test_what_cannot_be_followed_is_refused(case, cli):
    status, output = cli("explain", *case[0].split())
    assert (status, case[1] in output) == (2, True)


def test_a_planner_prints_the_textbooks_values_and_every_best_action(cli):
    _, output = cli("train", "algo=value_iteration", "env=gridworld")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert "state V Q(up) Q(right) Q(down) Q(left) best action" in lines
    assert "(1, 1) -2.00 -2.00 -4.00 -4.00 -2.00 up or left" in lines
    assert lines[lines.index("V:") + 1] == "· -1.00 -2.00 -3.00"
    assert lines[lines.index("Best actions:") + 1] == "· ← ← ↓←"


def test_a_learner_prints_the_names_in_a_users_file(cli):
    Path("two.yaml").write_text(MDP)
    _, output = cli("train", "algo=q_learning", "env=mdp", "env.file=two.yaml", "algo.gamma=0.5")
    assert "b 10.00 10.00 -10.00 good" in [" ".join(line.split()) for line in output.splitlines()]
    assert "realised:  the discounted return" in output
