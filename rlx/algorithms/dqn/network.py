"""Action values."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rlx.algorithms.deep import Choice
from rlx.algorithms.dqn.value_heads import ValueHead
from rlx.backend import Networks
from rlx.envs.task import Task
from rlx.networks.mlp import Dense
from rlx.networks.noisy import make_noisy
from rlx.networks.normaliser import Normaliser
from rlx.networks.torso import Features, MakeTorso
from rlx.rules.q_learning import Dueling, dueling_q, vote


@dataclass(frozen=True)
class QDesign:
    heads: int
    value_head: ValueHead
    dueling: Dueling | None
    scale: float
    noise: float | None  # The initial σ of noisy layers.
    prior_scale: float
    normalise_observations: bool
    has_unit: bool  # Values are learned in a unit that follows the size of the returns.


class QNetwork(nn.Module):
    """Observations in; Q out, shaped [batch, actions]. That is the mean of its `estimates`.

    Both are in the reward's own units, whatever `unit` is.
    """

    unit: Tensor

    def __init__(self, task: Task, make_torso: MakeTorso, design: QDesign) -> None:
        super().__init__()
        self.design, self.actions = design, task.actions
        outputs = design.heads * (task.actions + (design.dueling is not None)) * design.value_head.atoms
        self.features = Features(task, make_torso)
        self.head = Dense(self.features.size, outputs)
        self.value_head = copy.deepcopy(design.value_head)
        if design.noise is not None:
            make_noisy(self, design.noise)
        self.prior = None
        if design.prior_scale:
            # A twin that never learns, so the heads keep disagreeing where there is no data (Osband et al., 2018).
            self.prior = nn.Sequential(Features(task, make_torso), Dense(self.features.size, outputs))
            self.prior.requires_grad_(False)
        normalises = design.normalise_observations and self.features.has_vector
        self.normaliser = Normaliser(self.features.encoder.shape) if normalises else None
        if design.has_unit:
            self.register_buffer("unit", torch.ones(()))
            self.register_buffer("largest_return", torch.zeros(()))

    def train(self, mode: bool = True) -> QNetwork:
        super().train(mode)
        if self.prior:
            self.prior.eval()
        return self

    def forward(self, observation: Tensor) -> Tensor:
        return self.q_of(self.estimates(observation))

    def q_of(self, estimates: Tensor) -> Tensor:
        q = self.value_head.mean(estimates)
        return q.squeeze(-2) if self.design.heads == 1 else q.mean(-2)

    def estimates(self, observation: Tensor) -> Tensor:
        """Shaped [batch, heads, actions, atoms]."""
        design, output = self.design, self.head(self._features_by(self.features, observation))
        if self.prior:
            features, head = self.prior
            output = output.add(head(self._features_by(features, observation)), alpha=design.prior_scale)
        if design.has_unit:
            output = output * self.unit
        if design.scale != 1:
            output = output * design.scale
        output = output.unflatten(-1, (design.heads, -1, self.value_head.atoms))
        if design.dueling is None:
            return output
        value, advantage = output.mT.split([1, self.actions], dim=-1)
        return dueling_q(value, advantage, design.dueling).mT

    def in_units(self, values: Tensor) -> Tensor:
        """Values, or errors, as the loss measures them."""
        return values / self.unit if self.design.has_unit else values

    def last_layers(self) -> list[nn.Parameter]:
        """To multiply these is to multiply every estimate."""
        return [*self.head.parameters(), *(self.prior[-1].parameters() if self.prior else ())]

    def _features_by(self, features: Any, observation: Tensor) -> Tensor:
        if self.normaliser is None:
            return features(observation)
        return features.of_encoded(self.normaliser(features.encoder(observation)), observation)


@dataclass(frozen=True)
class Cached:
    """A `QNetwork` whose estimates for one batch are known already."""

    network: QNetwork
    observation: Tensor
    known: Tensor

    def __call__(self, observation: Tensor) -> Tensor:
        return self.network.q_of(self.estimates(observation))

    def estimates(self, observation: Tensor) -> Tensor:
        return self.known if observation is self.observation else self.network.estimates(observation)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.network, name)


def greedy_choice(networks: Networks, observation: Tensor, action_mask: Tensor | None) -> Choice:
    """The action that most heads prefer."""
    q = networks.online.value_head.mean(networks.online.estimates(observation))
    return Choice(*vote(q, action_mask), scores=q.mean(-2))
