"""Deep deterministic policy gradient (Lillicrap et al., 2016): DQN, with an actor in place of the maximum."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rlx.algorithms.base import Setup
from rlx.algorithms.continuous.actor_critic import ContinuousActorCritic
from rlx.algorithms.continuous.networks import DeterministicActor
from rlx.algorithms.deep import Choice
from rlx.algorithms.off_policy import Transitions
from rlx.backend import Loss, Networks
from rlx.core.types import Array, NonNegative, PositiveFraction


class DDPG(ContinuousActorCritic):
    saved = ("_drift",)
    actor_type = DeterministicActor
    critics: ClassVar[tuple[str, ...]] = ("q1",)
    targets: ClassVar[tuple[str, ...]] = ("actor", "q1")

    def __init__(self, setup: Setup, *, noise: NonNegative, noise_reversion: PositiveFraction, **settings: Any) -> None:
        super().__init__(setup, **settings)
        self._noise, self._noise_reversion = noise, noise_reversion
        self._drift = np.zeros((len(setup.seeds) * self.stride, self.action_size), np.float32)

    def critic_loss(self, networks: Networks, batch: Transitions) -> Loss:
        with torch.no_grad():
            next_action = networks.actor_target(batch.next_observation)
            target = batch.reward + batch.discount * networks.q1_target(batch.next_observation, next_action)
        td_error = networks.q1(batch.observation, batch.action) - target
        return Loss(td_error.square(), td_error=td_error.abs())

    def actor_loss(self, networks: Networks, batch: Transitions) -> Loss:
        return Loss(-networks.q1(batch.observation, networks.actor(batch.observation)))

    def typical_action(self, networks: Networks, observation: Tensor) -> Tensor:
        return networks.actor(observation)

    def best_action(self, networks: Networks, observation: Tensor, action_mask: Tensor | None) -> Choice:
        action = self.typical_action(networks, observation)
        return Choice(action, networks.q1(observation, action))

    def explore(self, networks: Networks, observation: Tensor, action_mask: Tensor | None) -> Tensor:
        """The noise is added to it."""
        return self.typical_action(networks, observation)

    def _explored(self) -> Array:
        """Ornstein–Uhlenbeck noise, which starts from 0 in each episode. With a reversion of 1 it is plain Gaussian."""
        self._drift *= (1 - self._noise_reversion) * ~self.collector.first[:, None]
        self._drift += self._noise * self._standard_normal(self.stride).reshape(self._drift.shape)
        return super()._explored() + self._drift
