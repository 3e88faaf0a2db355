"""Dense layers with learned, factorised Gaussian noise on their weights (Fortunato et al., 2018)."""

import math

import torch
from torch import Tensor, nn

from rlx.networks.mlp import Dense


class NoisyDense(nn.Module):
    """The noise is a buffer that the algorithm fills from each seed's own stream. Zeros turn it off."""

    noise: Tensor

    def __init__(self, plain: Dense, sigma: float) -> None:
        super().__init__()
        self.plain = plain
        self.spread = Dense(plain.in_features, plain.out_features)
        for parameter in self.spread.parameters():
            nn.init.constant_(parameter, sigma / math.sqrt(plain.in_features))
        self.register_buffer("noise", torch.zeros(plain.in_features + plain.out_features), persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        before, after = self.noise.split([self.plain.in_features, self.plain.out_features])
        return self.plain(inputs).addcmul(self.spread(inputs * before), after)


def make_noisy(module: nn.Module, sigma: float) -> None:
    for name, child in module.named_children():
        if isinstance(child, Dense):
            setattr(module, name, NoisyDense(child, sigma))
        else:
            make_noisy(child, sigma)
