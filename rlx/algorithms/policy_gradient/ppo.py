"""The loss of proximal policy optimisation (Schulman et al., 2017), for one seed."""

import torch

from rlx.algorithms.policy_gradient.batches import Experience
from rlx.algorithms.policy_gradient.critic import squared_error
from rlx.algorithms.policy_gradient.network import ActorCritic
from rlx.backend import Loss
from rlx.rules.policy_gradient import approximate_kl, clipped_loss


def ppo_loss(
    network: ActorCritic, batch: Experience, *, clip: float, entropy_bonus: float, critic_weight: float
) -> Loss:
    policy, value = network(batch.observation, batch.action_mask)
    log_ratio = policy.log_prob(batch.action) - batch.log_prob
    ratio, entropy = log_ratio.exp(), policy.entropy()

    losses = clipped_loss(ratio, batch.advantage, clip)
    if entropy_bonus:
        losses = losses - entropy_bonus * entropy
    if value is not None:
        losses = losses + critic_weight * squared_error(value, batch)

    with torch.no_grad():
        is_clipped = (ratio - 1).abs() > clip
        return Loss(losses, entropy=entropy, approx_kl=approximate_kl(ratio, log_ratio), clip_fraction=is_clipped)
