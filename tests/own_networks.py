"""Networks written in the ordinary ways that a trace or a stack of seeds could get wrong."""

import numpy as np
import torch
from torch import nn

from rlx.networks.mlp import MLP


class Plain(nn.Module):
    def __init__(self, input_shape):
        super().__init__()
        self.size = input_shape[0]
        self.entry, self.exit = nn.Linear(self.size, 16), nn.Linear(16, 16)

    def forward(self, inputs):
        return self.exit(self.entry(inputs).tanh()).tanh()


class RunningScale(Plain):
    def __init__(self, input_shape):
        super().__init__(input_shape)
        self.register_buffer("spread", torch.ones(self.size))

    def forward(self, inputs):
        if self.training:
            self.spread = self.spread.lerp(inputs.std(0), 0.2)
        return super().forward(inputs / (self.spread + 1e-3))


class MaxNorm(Plain):
    bound = 1e3

    def forward(self, inputs):
        self.entry.weight.data = self.entry.weight.data.renorm(2, 0, self.bound)
        return super().forward(inputs)


class TightMaxNorm(MaxNorm):
    bound = 0.3


class RandomFeatures(Plain):
    def __init__(self, input_shape):
        super().__init__(input_shape)
        self.mixing = torch.randn(self.size, self.size)

    def forward(self, inputs):
        return super().forward((inputs @ self.mixing).cos())


class Dropping(nn.Sequential):
    def __init__(self, input_shape):
        super().__init__(nn.Linear(input_shape[0], 16), nn.BatchNorm1d(16), nn.Dropout(0.3), nn.GELU())


class Spectral(Plain):
    def __init__(self, input_shape):
        super().__init__(input_shape)
        nn.utils.parametrizations.spectral_norm(self.exit)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRU(1, 8, batch_first=True)

    def forward(self, inputs):
        return self.cell(inputs[..., None])[0][:, -1]


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.layer = nn.Linear(1, 8), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, inputs):
        return self.layer(self.embed(inputs[..., None])).flatten(1)


class WarmUp(MLP):
    calls = 0

    def __init__(self, input_shape):
        super().__init__(input_shape, hidden=[16], layer_norm=False)

    def forward(self, inputs):
        self.calls += self.training
        return super().forward(inputs) * min(1, (1 + self.calls) / 100)


class Branches(Plain):
    def forward(self, inputs):
        return super().forward(inputs / 2 if inputs.abs().max() > 1 else inputs)


class NumPyFeatures(Plain):
    def __init__(self, input_shape):
        super().__init__(input_shape)
        self.mixing = np.random.normal(size=(self.size, self.size))

    def forward(self, inputs):
        return super().forward(inputs @ torch.tensor(self.mixing, dtype=torch.float32))


class Closure(Plain):
    def __init__(self, input_shape):
        super().__init__(input_shape)
        shift = torch.randn(self.size)
        self.shifted = lambda inputs: inputs + shift

    def forward(self, inputs):
        return super().forward(self.shifted(inputs))


class CentresOnFirstBatch(Plain):
    def __init__(self, input_shape):
        super().__init__(input_shape)
        self.centre = None

    def forward(self, inputs):
        if self.training and self.centre is None:
            self.centre = inputs.mean(0) + 1
        return super().forward(inputs if self.centre is None else inputs - self.centre)


class Jitters(Plain):
    def forward(self, inputs):
        return super().forward(inputs + np.random.normal() if self.training else inputs)


class Remembers(Recurrent):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTM(1, 8, batch_first=True)
