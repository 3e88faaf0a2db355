"""A board game's network: a position's planes in; each move's logit, and then the position's value, out."""

import torch
from torch import Tensor, nn

from rlx.envs.builtin.board import BoardTask
from rlx.games.game import Game
from rlx.networks.resnet import ResNet
from rlx.networks.torso import Features, MakeTorso
from rlx.rules.policy_gradient import Categorical

_VALUE_WIDTH = 64


class BoardNetwork(nn.Module):
    def __init__(self, task: BoardTask, make_torso: MakeTorso) -> None:
        super().__init__()
        self.features, torso = (features := Features(task, make_torso)), features.torso
        self.map_head = MapHead(task.game, torso.channels) if isinstance(torso, ResNet) else None
        self.policy = None if self.map_head else nn.Linear(features.size, task.actions)
        size = self.map_head.summary_size if self.map_head else features.size
        self.value = nn.Sequential(nn.Linear(size, _VALUE_WIDTH), nn.ReLU(), last := nn.Linear(_VALUE_WIDTH, 1))
        # Until it is trained, every position is even.
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)

    def forward(self, planes: Tensor) -> Tensor:
        if self.map_head:
            logits, summary = self.map_head(self.features.torso.maps(inputs := planes.float()), inputs)  # type: ignore[operator]
        else:
            assert self.policy
            logits = self.policy(summary := self.features(planes))
        return torch.cat([logits, self.value(summary).tanh()], dim=1)


class MapHead(nn.Module):
    """Scores each cell alike, from its own features. Passing and the value look at the whole board."""

    def __init__(self, game: Game, channels: int) -> None:
        super().__init__()
        self._game, self.summary_size = game, 2 * channels
        self.of_cell = nn.Linear(channels, 1)
        self.passing = nn.Linear(self.summary_size, 1) if game.is_go else None

    def forward(self, maps: Tensor, planes: Tensor) -> tuple[Tensor, Tensor]:
        cells = maps.flatten(2).mT
        logits, summary = self.of_cell(cells).squeeze(-1), torch.cat([cells.mean(1), cells.amax(1)], dim=1)
        if self._game.has_gravity:
            # A column is scored as the cell where its stone would land.
            filled = planes[:, 0] + planes[:, 1]
            landing = nn.functional.pad(filled[:, :-1], (0, 0, 1, 0), value=1) - filled
            logits = (logits.view_as(landing) * landing).sum(1)
        return (torch.cat([logits, self.passing(summary)], dim=1) if self.passing else logits), summary


class LikeliestMove(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, planes: Tensor, action_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        logits = self.network(planes)[:, :-1]
        return Categorical(logits, action_mask).mode(), logits
