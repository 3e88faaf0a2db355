"""The loss of REINFORCE (Williams, 1992), for one seed.

Actor-critics, the cross-entropy method and cloning have the same one. They differ in what `advantage` is.
"""

from rlx.algorithms.policy_gradient.batches import Experience
from rlx.algorithms.policy_gradient.critic import squared_error
from rlx.algorithms.policy_gradient.network import ActorCritic
from rlx.backend import Loss
from rlx.rules.policy_gradient import policy_loss


def reinforce_loss(
    network: ActorCritic, batch: Experience, *, entropy_bonus: float = 0, critic_weight: float = 1
) -> Loss:
    policy, value = network(batch.observation, batch.action_mask)
    entropy = policy.entropy()

    losses = policy_loss(policy.log_prob(batch.action), batch.advantage)
    if entropy_bonus:
        losses = losses - entropy_bonus * entropy
    if value is not None:
        losses = losses + critic_weight * squared_error(value, batch)
    return Loss(losses, entropy=entropy)
