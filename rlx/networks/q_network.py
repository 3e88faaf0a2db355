"""Action values."""

from torch import Tensor, nn

from rlx.envs.task import Task
from rlx.networks.mlp import Dense
from rlx.networks.torso import Features, MakeTorso
from rlx.rules.q_learning import Dueling, dueling_q, greedy


class QNetwork(nn.Module):
    def __init__(self, task: Task, make_torso: MakeTorso, dueling: Dueling | None, scale: float) -> None:
        super().__init__()
        self.dueling = dueling
        self.scale = scale
        outputs = task.actions + (dueling is not None)
        self.features = Features(task, make_torso)
        self.head = Dense(self.features.size, outputs)
        self.recordable = self.features.recordable

    def forward(self, observation: Tensor) -> Tensor:
        output = self.head(self.features(observation))
        if self.scale != 1:
            output = output * self.scale
        if self.dueling is None:
            return output
        value, advantage = output.split([1, output.shape[-1] - 1], dim=-1)
        return dueling_q(value, advantage, self.dueling)


class GreedyActor(nn.Module):
    def __init__(self, q_network: nn.Module) -> None:
        super().__init__()
        self.q_network = q_network

    def forward(self, observation: Tensor, legal: Tensor | None = None) -> tuple[Tensor, Tensor]:
        q = self.q_network(observation)
        return greedy(q, legal)[0], q
