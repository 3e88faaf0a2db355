"""A critic's loss, for one seed. With no policy beside it, this is deep SARSA's."""

from torch import Tensor
from torch.nn import functional

from rlx.algorithms.policy_gradient.batches import Experience
from rlx.algorithms.policy_gradient.network import ActorCritic, value_for
from rlx.backend import Loss


def critic_loss(network: ActorCritic, batch: Experience) -> Loss:
    _, value = network(batch.observation)
    return Loss(squared_error(value, batch))


def squared_error(value: Tensor, batch: Experience) -> Tensor:
    return functional.mse_loss(value_for(value, batch.action), batch.target, reduction="none")
