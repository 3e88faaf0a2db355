"""A policy, a critic, or both."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlx.envs.task import Task
from rlx.networks.mlp import Dense
from rlx.networks.torso import Features, MakeTorso
from rlx.rules.policy_gradient import Categorical, Gaussian
from rlx.rules.q_learning import greedy

Critic = Literal["none", "state", "per_action", "action_input"]

_ACTION_WIDTH = 16
_JOINT_WIDTH = 64
_UNBOUNDED = 1e30


@dataclass(frozen=True)
class Design:
    has_policy: bool
    critic: Critic
    shared_torso: bool
    normalise_observations: bool


class ActorCritic(nn.Module):
    """Observations in; the policy's outputs and then the critic's, which are in units of `scale`."""

    scale: Tensor

    def __init__(self, task: Task, make_torso: MakeTorso, design: Design) -> None:
        super().__init__()
        self.features = Features(task, make_torso)
        self.recordable = self.features.recordable
        is_split = design.has_policy and design.critic != "none" and not design.shared_torso
        self.critic_features = Features(task, make_torso) if is_split else None
        self.normaliser = Normaliser(self.features.encoder.shape) if design.normalise_observations else None
        self.actions = ActionSpace(task)
        self.policy = Dense(self.features.size, self.actions.size) if design.has_policy else None
        if self.policy:
            # So that the first policy is all but uniform.
            self.policy.weight.data *= 0.01
            nn.init.zeros_(self.policy.bias)
        is_gaussian = design.has_policy and task.is_continuous
        self.log_deviation = nn.Parameter(torch.zeros(self.actions.size)) if is_gaussian else None
        self.policy_size = self.actions.size * design.has_policy * (1 + task.is_continuous)

        self.critic: nn.Module | None = None
        if design.critic == "action_input":
            self.critic = ActionInputHead(self.features.size, task.actions)
        elif design.critic != "none":
            self.critic = Dense(self.features.size, 1 if design.critic == "state" else task.actions)
        self.register_buffer("scale", torch.ones(1))

    def forward(self, observation: Tensor) -> Tensor:
        inputs = self.features.encoder(observation)
        if self.normaliser:
            inputs = self.normaliser(inputs)
        features, outputs = self.features.of_encoded(inputs), []
        if self.policy:
            outputs.append(self.policy(features))
        if self.log_deviation is not None:
            outputs.append(self.log_deviation.expand(features.shape[0], -1))
        if self.critic:
            outputs.append(self.critic(self.critic_features.of_encoded(inputs) if self.critic_features else features))
        return torch.cat(outputs, dim=-1) if len(outputs) > 1 else outputs[0]

    def split(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        policy, critic = outputs.split([self.policy_size, outputs.shape[-1] - self.policy_size], dim=-1)
        return policy, critic

    def distribution(self, policy: Tensor, action_mask: Tensor | None) -> Categorical | Gaussian:
        return Categorical(policy, action_mask) if self.log_deviation is None else Gaussian(policy)

    def likeliest(self, outputs: Tensor, action_mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """The action, as the environment takes it, and the scores that it was chosen by."""
        policy, critic = self.split(outputs)
        if not self.policy:
            return greedy(critic, action_mask)[0], critic
        mode = self.distribution(policy, action_mask).mode()
        return self.actions(mode), policy if self.log_deviation is None else mode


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


class Normaliser(nn.Module):
    """The algorithm keeps its statistics up to date."""

    shift: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.shift.addcmul(inputs, self.scale).clamp(-10, 10)


class ActionSpace(nn.Module):
    """A policy acts in [−1, 1] along each bounded dimension of a Box. This maps that to the environment's units."""

    centre: Tensor
    radius: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        space = task.action_space
        self.is_continuous = task.is_continuous
        if not isinstance(space, spaces.Box):
            self.size = task.actions
            return
        low, high = (bound.ravel().astype(float).clip(-_UNBOUNDED, _UNBOUNDED) for bound in (space.low, space.high))
        is_bounded = (low < high) & (high - low < _UNBOUNDED)
        self.size = len(low)
        centre, radius = np.where(is_bounded, [(high + low) / 2, (high - low) / 2], [[0], [1]])
        for name, values in {"centre": centre, "radius": radius, "low": low, "high": high}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        return self.centre.addcmul(action, self.radius).clamp(self.low, self.high) if self.is_continuous else action

    def inverse(self, action: Tensor) -> Tensor:
        return (action - self.centre) / self.radius if self.is_continuous else action


class LikeliestActor(nn.Module):
    def __init__(self, network: ActorCritic) -> None:
        super().__init__()
        self.network = network

    def forward(self, observation: Tensor, action_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        action, scores = self.network.likeliest(self.network(observation), action_mask)
        return action, scores if self.network.policy else scores * self.network.scale
