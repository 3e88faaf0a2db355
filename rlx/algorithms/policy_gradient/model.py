"""An `ActorCritic` for each seed, with its running statistics, and the ways in which it acts and is updated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, cast

from torch import Tensor

from rlx.algorithms.base import Setup
from rlx.algorithms.policy_gradient.batches import Experience
from rlx.algorithms.policy_gradient.critic import critic_loss
from rlx.algorithms.policy_gradient.network import ActorCritic, Design
from rlx.algorithms.policy_gradient.ppo import ppo_loss
from rlx.algorithms.policy_gradient.reinforce import reinforce_loss
from rlx.algorithms.scaling import ObservationScaling
from rlx.backend import Backend, Loss, Networks
from rlx.backend.loss import name_of
from rlx.core.state import Stateful


@dataclass(frozen=True)
class Objective:
    """The settings that choose a loss."""

    entropy_bonus: float = 0.0
    critic_weight: float = 1.0
    clip: float | None = None

    def __call__(self, network: ActorCritic, batch: Experience) -> Loss:
        if not network.policy:
            return critic_loss(network, batch)
        weights = {"entropy_bonus": self.entropy_bonus, "critic_weight": self.critic_weight}
        if self.clip is None:
            return reinforce_loss(network, batch, **weights)
        return ppo_loss(network, batch, clip=self.clip, **weights)


def with_shares(loss: Callable[[Networks, Experience], Any]) -> Callable[..., Loss]:
    """The same loss, for a `Batch`."""

    @wraps(loss)
    def weighted(networks: Networks, batch: Experience, shares: Tensor | None) -> Loss:
        result = Loss.of(loss(networks, batch), loss)
        result.refuse_square(len(batch.action), name_of(loss))
        result.shares = shares
        return result

    return weighted


class Model(Stateful):
    saved = ("scaling",)

    def __init__(self, setup: Setup, backend: Backend, name: str, design: Design) -> None:
        self.stack = backend.add_network(name, lambda: ActorCritic(setup.task, setup.make_torso, design))
        network = cast(ActorCritic, self.stack.modules[0])
        self.actions, self.state_size = network.actions, network.state_size
        self.scaling = ObservationScaling(self.stack) if network.normaliser else None
        self.scale = self.stack.buffers["scale"]
