"""Action values."""

from dataclasses import dataclass

from torch import Tensor, nn

from rlx.algorithms.dqn.value_heads import ValueHead
from rlx.envs.task import Task
from rlx.networks.mlp import Dense
from rlx.networks.noisy import make_noisy
from rlx.networks.torso import Features, MakeTorso
from rlx.rules.q_learning import Dueling, dueling_q, vote


@dataclass(frozen=True)
class QDesign:
    heads: int
    atoms: int
    dueling: Dueling | None
    scale: float
    noise: float | None  # The initial σ of noisy layers.
    prior_scale: float


class QNetwork(nn.Module):
    """Observations in; estimates out, shaped [batch, heads, actions, atoms]."""

    def __init__(self, task: Task, make_torso: MakeTorso, design: QDesign) -> None:
        super().__init__()
        self.design = design
        self.actions = task.actions
        outputs = design.heads * (task.actions + (design.dueling is not None)) * design.atoms
        self.features = Features(task, make_torso)
        self.head = Dense(self.features.size, outputs)
        self.recordable = self.features.recordable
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
        design, output = self.design, self.head(self.features(observation))
        if self.prior:
            output = output.add(self.prior(observation), alpha=design.prior_scale)
        if design.scale != 1:
            output = output * design.scale
        output = output.unflatten(-1, (design.heads, -1, design.atoms))
        if design.dueling is None:
            return output
        value, advantage = output.mT.split([1, self.actions], dim=-1)
        return dueling_q(value, advantage, design.dueling).mT


class GreedyActor(nn.Module):
    def __init__(self, q_network: nn.Module, returns: ValueHead) -> None:
        super().__init__()
        self.q_network = q_network
        self.returns = returns

    def forward(self, observation: Tensor, action_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        q = self.returns.mean(self.q_network(observation))
        return vote(q, action_mask)[0], q.mean(-2)
