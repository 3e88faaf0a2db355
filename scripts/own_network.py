"""The benchmark's network as a user would write it, with no part of rlx."""

from torch import nn


class Plain(nn.Module):
    def __init__(self, input_shape, hidden, layer_norm):
        super().__init__()
        self.first, self.second = nn.Linear(input_shape[0], hidden[0]), nn.Linear(*hidden)

    def forward(self, inputs):
        return self.second(self.first(inputs).relu()).relu()
