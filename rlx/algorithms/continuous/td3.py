"""Twin delayed DDPG (Fujimoto et al., 2018): the lesser of two critics, a smoothed target, and a delayed actor."""

from typing import Any

import torch
from torch import Tensor

from rlx.algorithms.base import Setup
from rlx.algorithms.continuous.ddpg import DDPG
from rlx.algorithms.off_policy import Transitions
from rlx.backend import Loss, Networks
from rlx.core.types import NonNegative


class TD3(DDPG):
    """Its actor climbs the first critic alone, as DDPG's does."""

    critics = ("q1", "q2")
    targets = ("actor", "q1", "q2")
    targets_wait_for_actor = True

    def __init__(
        self, setup: Setup, *, target_noise: NonNegative, target_noise_clip: NonNegative, **settings: Any
    ) -> None:
        super().__init__(setup, **settings)
        self.target_noise, self.target_noise_clip = target_noise, target_noise_clip

    def critic_loss(self, networks: Networks, batch: Transitions, noise: Tensor) -> Loss:  # type: ignore[override]
        with torch.no_grad():
            smoothing = (self.target_noise * noise).clamp(-self.target_noise_clip, self.target_noise_clip)
            next_action = (networks.actor_target(batch.next_observation) + smoothing).clamp(-1, 1)
            next_q1 = networks.q1_target(batch.next_observation, next_action)
            next_q2 = networks.q2_target(batch.next_observation, next_action)
            target = batch.reward + batch.discount * torch.minimum(next_q1, next_q2)
        error1 = networks.q1(batch.observation, batch.action) - target
        error2 = networks.q2(batch.observation, batch.action) - target
        return Loss(error1.square() + error2.square(), td_error=(error1.abs() + error2.abs()) / 2)
