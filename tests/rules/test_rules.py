import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlx.algorithms.dqn.value_heads import CategoricalHead, QuantileHead
from rlx.core.schedules import Schedule
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Outcome
from rlx.rules.cross_entropy import blend_frequencies, is_elite
from rlx.rules.distributions import categorical_projection, quantile_huber_loss
from rlx.rules.exploration import epsilon_greedy
from rlx.rules.policy_gradient import Categorical, Gaussian, approximate_kl, clipped_loss
from rlx.rules.q_learning import dueling_q, greedy, margin_loss, td_loss, vote
from rlx.rules.returns import lambda_returns, n_step_returns


def test_the_greedy_action_is_a_legal_one():
    action, value = greedy(torch.tensor([[2.0, 1e6, 4.0]]), torch.tensor([[True, False, True]]))
    assert (action.item(), value.item()) == (2, 4)


def test_heads_vote_and_their_mean_breaks_a_tie():
    outvoted = [[0.0, 100.0], [1.0, 0.0], [1.0, 0.0], [2.0, 0.0]]
    tied = [[0.0, 9.0], [0.0, 1.0], [1.0, 0.0], [1.0, 0.0]]
    action, value = vote(torch.tensor([outvoted, tied]))
    assert (action.tolist(), value.tolist()) == ([0, 1], [25, 2.5])


def test_the_margin_loss_is_zero_once_the_expert_leads_by_the_margin():
    q = torch.tensor([[3.0, 1.0], [3.0, 2.75], [3.0, 5.0]])
    assert margin_loss(q, torch.zeros(3, dtype=torch.long), 0.5).tolist() == [0, 0.25, 2.5]


def test_the_projection_splits_between_atoms_and_keeps_mass_on_an_atom_or_past_an_end():
    positions, masses = torch.tensor([[-7.0, 0.5, 2.0], [4.0, 9.0, 3.0]]), torch.tensor([[0.25, 0.5, 0.25]] * 2)
    assert categorical_projection(positions, masses, 0, 4).tolist() == [[0.625, 0.375, 0], [0, 0.125, 0.875]]


@given(st.lists(st.tuples(st.integers(-24, 40), st.floats(0, 1, width=32)), min_size=2, max_size=9))
def test_the_projection_agrees_with_its_formula(pairs):
    positions, masses = torch.tensor(pairs, dtype=torch.float32).T
    atoms = np.linspace(-2, 6, len(pairs))
    expected = [
        sum(mass * max(1 - abs(np.clip(place / 4, -2, 6) - atom) / (atoms[1] - atoms[0]), 0) for place, mass in pairs)
        for atom in atoms
    ]
    assert categorical_projection(positions / 4, masses, -2, 6).tolist() == pytest.approx(expected, abs=1e-5)


def test_the_categorical_loss_is_the_cross_entropy_to_the_shifted_distribution():
    estimate, next_estimate = torch.tensor([[0.5, 0.25, 0.25]] * 2).log(), torch.tensor([[0.0, 0.0, 1.0]] * 2).log()
    head = CategoricalHead(3, 0, 4, widens=False)
    losses = head.loss(estimate, head.target(torch.tensor([1.0, 1.0]), torch.tensor([0.5, 0.0]), next_estimate))
    # The targets are 3 and, after a termination, 1.
    assert losses.tolist() == pytest.approx([2 * math.log(2), 1.5 * math.log(2)])


def test_the_quantile_loss_by_hand():
    estimate, next_estimate = torch.tensor([[0.0, 4.0]]), torch.tensor([[-1.0, 4.0]])
    head = QuantileHead(2, kappa=1)
    loss = head.loss(estimate, head.target(torch.ones(1), torch.full((1,), 0.5), next_estimate))
    # The targets are 0.5 and 3. Level ¼ lies below both, and level ¾ above both.
    assert loss.item() == 0.25 * (0.125 + 2.5) / 2 + (1 - 0.75) * (3 + 0.5) / 2


@given(*[st.lists(st.floats(-5, 5, width=32), min_size=1, max_size=6)] * 2, st.sampled_from([1, 3]))
def test_the_quantile_loss_agrees_with_a_double_loop(quantiles, targets, kappa):
    levels, expected = [(index + 0.5) / len(quantiles) for index in range(len(quantiles))], 0
    for (level, quantile), target in itertools.product(zip(levels, quantiles, strict=True), targets):
        error = target - quantile
        huber = error**2 / 2 if abs(error) <= kappa else kappa * (abs(error) - kappa / 2)
        expected += abs(level - (error < 0)) * huber / len(targets)
    assert quantile_huber_loss(*map(torch.tensor, (quantiles, targets, levels)), kappa) == pytest.approx(
        expected, abs=1e-4
    )


# Step 1 terminates, step 3 meets a time limit, and step 5 is the last of the stretch.
STRETCH = {
    "reward": np.array([1.0, 2, 4, 8, 16, 32]),
    "discount": np.array([0.5, 0, 0.5, 0.5, 0.5, 0.5]),
    "next_value": np.array([10.0, 1000, 20, 40, 60, 80]),
    "ended": np.array([False, True, False, True, False, False]),
}


@pytest.mark.parametrize(
    ("weight", "expected"), [(0, [6, 2, 14, 28, 46, 72]), (0.5, [4, 2, 16, 28, 49, 72]), (1, [2, 2, 18, 28, 52, 72])]
)
def test_lambda_returns_stop_at_a_termination_and_bootstrap_at_a_time_limit(weight, expected):
    assert lambda_returns(**STRETCH, weight=weight).tolist() == expected


def test_n_step_returns_stop_at_a_termination_and_bootstrap_at_a_time_limit():
    assert n_step_returns(**STRETCH, n=1).tolist() == [6, 2, 14, 28, 46, 72]
    assert n_step_returns(**STRETCH, n=3).tolist() == [2, 2, 18, 28, 52, 72]
    unbroken = {"discount": np.full(6, 0.5), "ended": np.zeros(6, bool)}
    assert n_step_returns(**STRETCH | unbroken, n=2).tolist() == [252, 9, 18, 31, 52, 72]


@given(st.floats(0.1, 3, width=64), st.floats(-4, 4))
def test_the_clipped_loss_and_its_gradient_are_those_of_the_papers_minimum(ratio, advantage):
    ratio, advantage = torch.tensor(ratio, requires_grad=True), torch.tensor(advantage)
    losses = clipped_loss(ratio, advantage, 0.23), -torch.min(ratio * advantage, ratio.clamp(0.77, 1.23) * advantage)
    torch.testing.assert_close(*((loss, *torch.autograd.grad(loss, ratio)) for loss in losses))


def test_approximate_kl_has_the_exact_one_as_its_mean():
    old, new = torch.tensor([0.5, 0.3, 0.2]), torch.tensor([0.1, 0.3, 0.6])
    torch.testing.assert_close(old @ approximate_kl(new / old, (new / old).log()), old @ (old / new).log())


def test_the_distributions_agree_with_torchs():
    outputs, action = torch.tensor([[0.3, -1.0, 0.5, -2.0]]), torch.tensor([[1.0, -0.5]])
    ours, stock = Gaussian(*outputs.chunk(2, dim=1)), torch.distributions.Normal(outputs[:, :2], outputs[:, 2:].exp())
    torch.testing.assert_close(ours.log_prob(action), stock.log_prob(action).sum(-1))
    torch.testing.assert_close(ours.entropy(), stock.entropy().sum(-1))
    ours = Categorical(outputs, torch.tensor([[True, True, True, False]]))
    stock = torch.distributions.Categorical(logits=outputs[:, :3])
    torch.testing.assert_close(ours.log_prob(torch.tensor([1])), stock.log_prob(torch.tensor([1])))
    torch.testing.assert_close(ours.entropy(), stock.entropy())


def test_cross_entropy_keeps_ties_and_blends_toward_uniform_where_unvisited():
    assert is_elite(np.array([1, 5, 5, 2, 9]), 50).tolist() == [False, True, True, False, True]
    policy, action_mask = np.array([[0.5, 0.5], [1.0, 0.0]]), np.ones((2, 2), bool)
    blended = blend_frequencies(policy, action_mask, np.zeros(4, int), np.array([1, 1, 1, 0]), 0.5)
    assert blended.tolist() == [[0.375, 0.625], [0.75, 0.25]]


@pytest.mark.parametrize(("kind", "expected"), [("squared", [0.25, 9.0]), ("huber", [0.125, 2.5])])
def test_losses(kind, expected):
    assert td_loss(torch.tensor([1.5, -2.0]), torch.ones(2), kind).tolist() == expected


def test_hubers_loss_turns_linear_at_kappa():
    assert td_loss(torch.tensor([2.5, -4.0]), torch.ones(2), "huber", 2).tolist() == [1.125, 8]


@pytest.mark.parametrize(
    ("form", "expected"),
    [("mean", [[8, 9, 13], [1, 1, 1]]), ("max", [[5, 6, 10], [1, 1, 1]]), ("uncentred", [[11, 12, 16], [51, 51, 51]])],
)
def test_dueling_forms(form, expected):
    advantage = torch.tensor([[1.0, 2.0, 6.0], [50.0, 50.0, 50.0]])
    assert dueling_q(torch.tensor([[10.0], [1.0]]), advantage, form).tolist() == expected


@pytest.mark.parametrize(
    ("action_mask", "shares"), [(None, [0.1, 0.1, 0.1, 0.7]), ([False, True, False, True], [0, 0.2, 0, 0.8])]
)
def test_epsilon_greedy_spreads_epsilon_evenly_over_the_legal_actions(action_mask, shares):
    uniform = (np.arange(1000) + 0.5) / 1000
    masks = None if action_mask is None else np.tile(action_mask, (1000, 1))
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
