"""Action values."""

import copy
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from rlx.algorithms.deep import Choice
from rlx.algorithms.dqn.value_heads import ValueHead
from rlx.backend import Networks
from rlx.envs.task import Task
from rlx.networks.mlp import Dense
from rlx.networks.noisy import make_noisy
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


class QNetwork(nn.Module):
    """Observations in; Q out, shaped [batch, actions]. That is the mean of its `estimates`."""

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
        design, output = self.design, self.head(self.features(observation))
        if self.prior:
            output = output.add(self.prior(observation), alpha=design.prior_scale)
        if design.scale != 1:
            output = output * design.scale
        output = output.unflatten(-1, (design.heads, -1, self.value_head.atoms))
        if design.dueling is None:
            return output
        value, advantage = output.mT.split([1, self.actions], dim=-1)
        return dueling_q(value, advantage, design.dueling).mT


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
