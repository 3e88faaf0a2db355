"""Torsos with memory: a GRU (Cho et al., 2014) or an LSTM (Hochreiter and Schmidhuber, 1997), then dense layers."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlx.core.types import Count
from rlx.networks.mlp import MLP

State = tuple[Tensor, ...]  # The hidden units come first.

# The keeping gates start with biases across this range, so that units remember for 1 to about 50 steps.
_KEEPING_BIASES = (-2.0, 4.0)


class Recurrent(nn.Module, ABC):
    """`cell` holds the weights, as torch's own cell lays them out."""

    cell_type: ClassVar[type[nn.GRUCell | nn.LSTMCell]]
    state_parts: ClassVar[int]

    def __init__(
        self,
        input_shape: tuple[int, ...],
        *,
        size: Count,
        hidden: list[Count],
        layer_norm: bool,
        activation: Literal["relu", "tanh"],
        convolve: bool,
    ) -> None:
        super().__init__()
        self.size, self.state_size = size, self.state_parts * size
        self.cell = self.cell_type(math.prod(input_shape), size)
        self.dense = MLP((size,), hidden=hidden, layer_norm=layer_norm, activation=activation)
        with torch.no_grad():
            bound = math.sqrt(3 / self.cell.input_size)
            self.cell.weight_ih.uniform_(-bound, bound)
            self.cell.bias_ih.zero_()
            self.cell.bias_hh.zero_()
            self._start_gates(torch.linspace(*_KEEPING_BIASES, size))

    @abstractmethod
    def _start_gates(self, keeping: Tensor) -> None: ...

    @abstractmethod
    def _project(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """All that needs no state: what is added to the hidden units' product, and anything else for `_step`."""

    @abstractmethod
    def _step(self, state: State, gates: Tensor, *others: Tensor) -> State: ...

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        parts: State = state.split(self.size, dim=1)
        offsets, *others = self._project(inputs.flatten(1))
        parts = self._step(parts, torch.addmm(offsets, parts[0], self.cell.weight_hh.T), *others)
        return self.dense(parts[0]), torch.cat(parts, dim=1)

    def forward_sequence(self, inputs: Tensor, state: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        """The same over [time, batch, ...], with all that does not depend on the last step done at once."""
        parts: State = state.split(self.size, dim=1)
        offsets, *others = self._project(inputs.flatten(2))
        read: list[Tensor] = []
        offsets = _WithWeightGradient.apply(offsets, self.cell.weight_hh, read)
        weight, outputs = self.cell.weight_hh.detach().T.contiguous(), []
        for keep, own_offsets, *own in zip((~first).float().unsqueeze(-1), offsets, *others, strict=True):
            parts = tuple(part * keep for part in parts)
            read.append(parts[0].detach())
            parts = self._step(parts, torch.addmm(own_offsets, parts[0], weight), *own)
            outputs.append(parts[0])
        return self.dense(torch.cat(outputs)).unflatten(0, first.shape), torch.cat(parts, dim=1)


class GRU(Recurrent):
    cell_type, state_parts = nn.GRUCell, 1

    def _start_gates(self, keeping: Tensor) -> None:
        self.cell.bias_hh.view(3, -1)[1] = keeping

    def _project(self, inputs: Tensor) -> tuple[Tensor, ...]:
        of_gates, of_candidate = functional.linear(inputs, self.cell.weight_ih, self.cell.bias_ih).split(
            2 * self.size, dim=-1
        )
        return torch.cat([of_gates, torch.zeros_like(of_candidate)], dim=-1) + self.cell.bias_hh, of_candidate

    def _step(self, state: State, gates: Tensor, *others: Tensor) -> State:
        (hidden,), (of_inputs,) = state, others
        reset, update, of_hidden = gates.split(self.size, dim=1)
        candidate = of_inputs.addcmul(reset.sigmoid(), of_hidden).tanh()
        return (candidate.lerp(hidden, update.sigmoid()),)


class LSTM(Recurrent):
    cell_type, state_parts = nn.LSTMCell, 2

    def _start_gates(self, keeping: Tensor) -> None:
        self.cell.bias_hh.view(4, -1)[:2] = torch.stack([-keeping, keeping])

    def _project(self, inputs: Tensor) -> tuple[Tensor, ...]:
        return (functional.linear(inputs, self.cell.weight_ih, self.cell.bias_ih + self.cell.bias_hh),)

    def _step(self, state: State, gates: Tensor, *others: Tensor) -> State:
        write, forget, candidate, output = gates.split(self.size, dim=1)
        cell = (forget.sigmoid() * state[1]).addcmul(write.sigmoid(), candidate.tanh())
        return output.sigmoid() * cell.tanh(), cell


class _WithWeightGradient(torch.autograd.Function):
    """Passes `offsets` on, and gives `weight` the gradient of `offsets[t] + read[t] @ weight.T`.

    That is one large product, where autograd would make and add up a small one for each step. `read` is filled later.
    """

    @staticmethod
    def forward(ctx: Any, offsets: Tensor, weight: Tensor, read: list[Tensor]) -> Tensor:
        ctx.read = read
        return offsets.view_as(offsets)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradient, gradient.flatten(0, 1).T @ torch.cat(ctx.read), None
