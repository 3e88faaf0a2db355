"""The loss of the DQN family, for one seed. A row has an estimate for each head and action, of one atom or many."""

import torch

from rlx.algorithms.off_policy import Transitions
from rlx.backend import Loss, Networks
from rlx.rules.q_learning import estimate_for, greedy


def dqn_loss(networks: Networks, batch: Transitions, *, double: bool) -> Loss:
    """With `double`, the online network selects the next action and the target evaluates it (van Hasselt, 2010)."""
    head, in_units = networks.online.value_head, networks.online.in_units
    action, reward, discount = batch.action[:, None], batch.reward[:, None], batch.discount[:, None]
    next_action_mask = None if batch.next_action_mask is None else batch.next_action_mask[:, None]

    with torch.no_grad():
        evaluating = networks.target.estimates(batch.next_observation)
        selecting = networks.online.estimates(batch.next_observation) if double else evaluating
        next_action, _ = greedy(head.mean(selecting), next_action_mask)
        next_estimate = estimate_for(evaluating, next_action)
        target = head.target(reward, discount, next_estimate)

    estimate = estimate_for(networks.online.estimates(batch.observation), action)
    losses = head.loss(in_units(estimate), in_units(target))

    with torch.no_grad():
        td_error = (head.mean(estimate) - reward.addcmul(discount, head.mean(next_estimate))).abs()
        return Loss(losses, priority=head.priority(losses, in_units(td_error), target), td_error=td_error)
