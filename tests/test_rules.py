import numpy as np
import pytest
import torch

from rlx.core.schedules import Schedule
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Outcome
from rlx.rules.exploration import epsilon_greedy
from rlx.rules.q_learning import double_q_target, dueling_q, td_loss


def test_double_q_prices_the_selected_action_with_the_other_estimate():
    target = double_q_target(
        torch.tensor([2.0, -3.0]),
        torch.tensor([0.25, 0.0]),
        q_select=torch.tensor([[1.0, 6.0], [5.0, 0.0]]),
        q_evaluate=torch.tensor([[20.0, 8.0], [7.0, 9.0]]),
    )
    # A plain max would give 7, and swapped roles 2.25.
    assert target.tolist() == [4.0, -3.0]


def test_an_illegal_action_is_never_bootstrapped_from():
    q = torch.tensor([[2.0, 1e6, 4.0]])
    legal = torch.tensor([[True, False, True]])
    assert double_q_target(torch.ones(1), torch.full((1,), 0.5), q_select=q, q_evaluate=q, legal=legal) == 3


@pytest.mark.parametrize(("kind", "expected"), [("squared", [0.25, 9.0]), ("huber", [0.125, 2.5])])
def test_losses(kind, expected):
    assert td_loss(torch.tensor([1.5, -2.0]), torch.ones(2), kind).tolist() == expected


@pytest.mark.parametrize(("form", "expected"), [("mean", [[8, 9, 13], [1, 1, 1]]), ("max", [[5, 6, 10], [1, 1, 1]])])
def test_dueling_forms(form, expected):
    advantage = torch.tensor([[1.0, 2.0, 6.0], [50.0, 50.0, 50.0]])
    assert dueling_q(torch.tensor([[10.0], [1.0]]), advantage, form).tolist() == expected


@pytest.mark.parametrize(
    ("legal", "shares"), [(None, [0.1, 0.1, 0.1, 0.7]), ([False, True, False, True], [0, 0.2, 0, 0.8])]
)
def test_epsilon_greedy_spreads_epsilon_evenly_over_the_legal_actions(legal, shares):
    uniform = (np.arange(1000) + 0.5) / 1000
    masks = None if legal is None else np.tile(legal, (1000, 1))
    actions = epsilon_greedy(np.full(1000, 3), 0.4, uniform, 4, masks)
    assert np.bincount(actions) / 1000 == pytest.approx(shares)


@pytest.mark.parametrize(("decay", "middle"), [("linear", 0.505), ("multiplicative", 0.1)])
def test_a_schedule_reaches_its_floor_and_stays(decay, middle):
    schedule = Schedule(start=1, end=0.01, steps=100, decay=decay)
    assert [schedule(step) for step in (0, 50, 100, 10**9)] == pytest.approx([1, middle, 0.01, 0.01])


def test_rewards_are_clipped_then_scaled_then_shaped():
    terminal = np.array([False, True])
    outcome = Outcome(np.array([7.0, -0.5]), terminal, ~terminal, terminal)
    rule = RewardRule(clip=True, scale=10, potential=lambda observation: observation[0])
    rewards = rule(outcome, np.array([[2.0], [3.0]]), np.array([[8.0], [100.0]]), gamma=0.5)
    assert rewards.tolist() == [10 + 4 - 2, -5 + 0 - 3]
