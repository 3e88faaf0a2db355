"""A policy, a critic, or both."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from rlx.algorithms.deep import Choice
from rlx.backend import Networks
from rlx.envs.task import Task
from rlx.networks.actions import ActionSpace
from rlx.networks.mlp import Dense
from rlx.networks.normaliser import Normaliser
from rlx.networks.sequences import Sequences
from rlx.networks.torso import Features, MakeTorso
from rlx.rules.q_learning import greedy, value_of

Critic = Literal["none", "state", "per_action", "action_input"]

_ACTION_WIDTH = 16
_JOINT_WIDTH = 64


@dataclass(frozen=True)
class Design:
    has_policy: bool
    critic: Critic
    shared_torso: bool
    normalise_observations: bool
    carries_state: bool = False


class ActorCritic(nn.Module):
    """Observations in; the policy's distribution and the critic's values, which are in units of `scale`.

    A state critic gives one value a row, and a Q critic one for each action. A part that it lacks gives None.
    """

    scale: Tensor

    def __init__(self, task: Task, make_torso: MakeTorso, design: Design) -> None:
        super().__init__()
        self.design = design
        self.features = Features(task, make_torso, carries_state=design.carries_state)
        is_split = design.has_policy and design.critic != "none" and not design.shared_torso
        self.critic_features = Features(task, make_torso, carries_state=design.carries_state) if is_split else None
        self.state_size = self.features.state_size * (1 + is_split)  # The actor's, and then the critic's.
        normalises = design.normalise_observations and self.features.has_vector
        self.normaliser = Normaliser(self.features.encoder.shape) if normalises else None
        self.actions = ActionSpace(task)
        self.policy = Dense(self.features.size, self.actions.size) if design.has_policy else None
        if self.policy:
            # So that the first policy is all but uniform.
            self.policy.weight.data *= 0.01
            nn.init.zeros_(self.policy.bias)
        means = self.actions.size - self.actions.logits
        self.log_deviation = nn.Parameter(torch.zeros(means)) if design.has_policy and means else None

        self.critic: nn.Module | None = None
        if design.critic == "action_input":
            self.critic = ActionInputHead(self.features.size, task.actions)
        elif design.critic != "none":
            self.critic = Dense(self.features.size, 1 if design.critic == "state" else task.actions)
        self.register_buffer("scale", torch.ones(1))

    def forward(self, observation: Tensor | Sequences, action_mask: Tensor | None = None) -> tuple[Any, Any]:
        return self.with_state(observation, action_mask)[:2]

    def with_state(self, observation: Tensor | Sequences, action_mask: Tensor | None = None) -> tuple[Any, Any, Any]:
        """Also the state after the last step, or None. With memory, a bare observation opens an episode."""
        if isinstance(observation, Tensor) and self.state_size:
            observation = Sequences(observation, self.scale.new_zeros(observation.shape[0], self.state_size))
        inputs = self.features.encoder(observation if isinstance(observation, Tensor) else observation.observation)
        if self.normaliser:
            inputs = self.normaliser(inputs)
        torsos = [self.features, *([self.critic_features] if self.critic_features else [])]
        if isinstance(observation, Tensor):
            features, state = [torso.of_encoded(inputs, observation) for torso in torsos], None
        else:
            states = zip(torsos, observation.state.chunk(len(torsos), dim=1), strict=True)
            results = [torso.of_sequences(inputs, observation._replace(state=own)) for torso, own in states]
            features, state = [own for own, _ in results], torch.cat([own for _, own in results], dim=1)
        policy = self.policy and self.actions.distribution(self.policy(features[0]), action_mask, self.log_deviation)
        if not self.critic:
            return policy, None, state
        value = self.critic(features[-1])
        return policy, value.squeeze(-1) if self.design.critic == "state" else value, state

    def critic_parameters(self) -> list[nn.Parameter]:
        """With a shared torso, they include the torso's."""
        return [*(self.critic_features or self.features).parameters(), *self.critic.parameters()] if self.critic else []

    def actor_parameters(self) -> list[nn.Parameter]:
        deviation = [] if self.log_deviation is None else [self.log_deviation]
        return [*self.features.parameters(), *self.policy.parameters(), *deviation] if self.policy else []


def value_for(value: Tensor, action: Tensor) -> Tensor:
    """From either kind of critic, the value of taking this action."""
    return value if value.ndim == 1 else value_of(value, action)


def policy_choice(
    networks: Networks, observation: Tensor | Sequences, action_mask: Tensor | None, noise: Tensor | None = None
) -> Choice:
    """The likeliest action or, with `noise`, a draw. With no policy, it is the greedy one."""
    network = networks.actor_critic
    policy, value, state = network.with_state(observation, action_mask)
    if policy is None:
        q = value * network.scale
        return Choice(*greedy(q, action_mask), scores=q)
    action = policy.mode() if noise is None else policy.sample(noise)
    predicted = None if value is None else value_for(value, action) * network.scale
    return Choice(network.actions(action), predicted, policy.outputs, state)


class ActionInputHead(nn.Module):
    """Q(s, a) from the state's features joined with a layer of the one-hot action. It is computed for every a."""

    def __init__(self, features: int, actions: int) -> None:
        super().__init__()
        self.action_layer = Dense(actions, _ACTION_WIDTH)
        # One layer on the joined vector, in two halves, so that the state's half is computed once.
        self.of_state, self.of_action = Dense(features, _JOINT_WIDTH), Dense(_ACTION_WIDTH, _JOINT_WIDTH)
        self.output = Dense(_JOINT_WIDTH, 1)

    def forward(self, features: Tensor) -> Tensor:
        actions = (self.action_layer.weight.mT + self.action_layer.bias).relu()
        return self.output((self.of_state(features).unsqueeze(-2) + self.of_action(actions)).relu()).squeeze(-1)
