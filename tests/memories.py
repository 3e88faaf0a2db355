"""Networks with memory, as a user would write them."""

import torch
from torch import nn


class Counter(nn.Module):
    """Its state and its one feature count the observations of the episode."""

    state_size = 1

    def forward(self, inputs, state):
        state += 1
        return state, state


class Elman(nn.Module):
    def __init__(self, input_shape, size=16):
        super().__init__()
        self.state_size, self.cell = size, nn.RNNCell(input_shape[0], size)

    def forward(self, inputs, state):
        state = self.cell(inputs, state)
        return state, state


class Pair(nn.Module):
    state_size = 4

    def forward(self, inputs, state):
        return inputs, (state, torch.zeros_like(state))


class NoSize(nn.Module):
    def forward(self, inputs, state):
        return inputs, state
