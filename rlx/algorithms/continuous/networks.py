"""Actors and critics on the config's network. Each standardises its own inputs."""

from typing import cast

import torch
from torch import Tensor, nn

from rlx.algorithms.base import Setup
from rlx.networks.normaliser import Normaliser
from rlx.networks.torso import Network
from rlx.rules.squashed_gaussian import SquashedGaussian


class _Normalised(nn.Module):
    def __init__(self, setup: Setup, outputs: int, extra_inputs: int, normalise: bool) -> None:
        super().__init__()
        self.network = cast(Network, setup.make_network(outputs, extra_inputs=extra_inputs))
        features = self.network.features
        self.normaliser = Normaliser(features.encoder.shape) if normalise and features.has_vector else None

    def outputs(self, observation: Tensor, *extra: Tensor) -> Tensor:
        if not self.normaliser:
            return self.network(observation, *extra)
        features = self.network.features
        inputs = self.normaliser(features.encoder(observation))
        return self.network.head(features.of_encoded(inputs, observation, *extra))


class DeterministicActor(_Normalised):
    """μ(s), in [−1, 1]."""

    def __init__(self, setup: Setup, actions: int, normalise: bool) -> None:
        super().__init__(setup, actions, 0, normalise)

    def forward(self, observation: Tensor) -> Tensor:
        return self.outputs(observation).tanh()


class GaussianActor(_Normalised):
    """π(· | s)."""

    def __init__(self, setup: Setup, actions: int, normalise: bool) -> None:
        super().__init__(setup, 2 * actions, 0, normalise)

    def forward(self, observation: Tensor) -> SquashedGaussian:
        return SquashedGaussian(self.outputs(observation))


class Critic(_Normalised):
    """Q(s, a), with one number for each row."""

    def __init__(self, setup: Setup, actions: int, normalise: bool, scale: float) -> None:
        super().__init__(setup, 1, actions, normalise)
        self.scale = scale

    def forward(self, observation: Tensor, action: Tensor) -> Tensor:
        return self.scale * self.outputs(observation, action).squeeze(1)


class Temperature(nn.Module):
    """α. Its log is what is learned, so it stays above 0."""

    def __init__(self, start: float) -> None:
        super().__init__()
        self.log = nn.Parameter(torch.tensor(start).log())

    def forward(self) -> Tensor:
        return self.log.exp()
