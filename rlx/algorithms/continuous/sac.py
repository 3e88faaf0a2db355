"""Soft actor-critic (Haarnoja et al., 2018), with the learned temperature of its second paper."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from rlx.algorithms.base import Setup, split_by_seed
from rlx.algorithms.continuous.actor_critic import ContinuousActorCritic
from rlx.algorithms.continuous.networks import GaussianActor, Temperature
from rlx.algorithms.deep import Choice
from rlx.algorithms.off_policy import Transitions
from rlx.backend import Loss, Networks
from rlx.core.streams import Streams
from rlx.core.types import Array, Positive
from rlx.evaluation.episodes import Evaluator
from rlx.evaluation.soft_values import soft_value_metrics


class SAC(ContinuousActorCritic):
    """It maximises the reward plus α times the policy's entropy."""

    actor_type = GaussianActor
    critics = targets = ("q1", "q2")

    def __init__(
        self,
        setup: Setup,
        *,
        temperature: Positive,
        learn_temperature: bool,
        target_entropy: Annotated[float, Field(lt=math.log(2))],
        **settings: Any,
    ) -> None:
        self._first_temperature, self._learns_temperature = temperature, learn_temperature
        super().__init__(setup, **settings)
        self.target_entropy = target_entropy * self.action_size
        self.draw_noise = self._action_space.draw_noise

    def _add_actor_parts(self) -> list[str]:
        self.backend.add_network("temperature", lambda: Temperature(self._first_temperature))
        return ["actor", "temperature"] if self._learns_temperature else ["actor"]

    def critic_loss(self, networks: Networks, batch: Transitions, noise: Tensor) -> Loss:
        with torch.no_grad():
            next_action, next_log_prob = networks.actor(batch.next_observation).sample(noise)
            next_q1 = networks.q1_target(batch.next_observation, next_action)
            next_q2 = networks.q2_target(batch.next_observation, next_action)
            next_value = torch.minimum(next_q1, next_q2) - networks.temperature() * next_log_prob
            target = batch.reward + batch.discount * next_value
        error1 = networks.q1(batch.observation, batch.action) - target
        error2 = networks.q2(batch.observation, batch.action) - target
        return Loss((error1.square() + error2.square()) / 2, td_error=(error1.abs() + error2.abs()) / 2)

    def actor_loss(self, networks: Networks, batch: Transitions, noise: Tensor) -> Loss:
        """The temperature's loss rides along, since it needs the same draws. Neither has a gradient in the other."""
        temperature = networks.temperature().detach()
        action, log_prob = networks.actor(batch.observation).sample(noise)
        policy_loss = temperature * log_prob - _lesser_q(networks, batch.observation, action)
        entropy = -log_prob.detach().mean()
        temperature_loss = networks.temperature.log * (entropy - self.target_entropy)
        return Loss(policy_loss.mean() + temperature_loss, temperature=temperature, entropy=entropy)

    def explore(self, networks: Networks, observation: Tensor, action_mask: Tensor | None, noise: Tensor) -> Tensor:  # type: ignore[override]
        return networks.actor(observation).sample(noise)[0]

    def typical_action(self, networks: Networks, observation: Tensor) -> Tensor:
        return networks.actor(observation).median()

    def best_action(
        self, networks: Networks, observation: Tensor, action_mask: Tensor | None, noise: Tensor | None = None
    ) -> Choice:
        policy = networks.actor(observation)
        action = policy.median() if noise is None else policy.sample(noise)[0]
        return Choice(action, _lesser_q(networks, observation, action))

    def value_metrics(
        self, evaluator: Evaluator, seeds: Sequence[int], occasion: int, active: Array | None, check: Callable[[], None]
    ) -> dict[str, Array]:
        """The critics predict the soft return of the policy that draws its actions, so that one plays for them."""

        def draw(observation: Array, streams: Streams) -> list[Array]:
            check()
            (rows,) = split_by_seed(len(seeds), observation)
            drawn = self._draw(rows, self._action_space.draw_noise(streams, rows.shape[1]))
            return [x.reshape(len(observation), *x.shape[2:]) for x in drawn]

        return soft_value_metrics(evaluator, draw, seeds, occasion, active)

    @cached_property
    def _draw(self) -> Callable[..., Any]:
        def draw(networks: Networks, observation: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            action, log_prob = networks.actor(observation).sample(noise)
            bonus = -networks.temperature() * log_prob
            return self._to_environment(action), _lesser_q(networks, observation, action), bonus

        return self.backend.trace(draw, stacks=self.policy_networks(), trains=False)


def _lesser_q(networks: Networks, observation: Tensor, action: Tensor) -> Tensor:
    return torch.minimum(networks.q1(observation, action), networks.q2(observation, action))
