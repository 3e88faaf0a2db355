"""Several seeds' copies of one ordinary module, run as one model."""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from rlx.core.state import Stateful
from rlx.core.streams import SEED_LIMIT, stream
from rlx.networks.memory import refusing_large_networks

# Kernels round by alignment. Whole cache lines give a seed the same result at any place in the stack.
_ALIGNMENT = 16


class StackedModule(Stateful):
    """Maps inputs [seeds, batch, ...] to outputs [seeds, batch, ...], each seed through its own module.

    Row i of `weights` holds all that `modules[i]` can learn, and that module's parameters are views of it.
    `buffers` holds the rest of their state, such as BatchNorm's statistics, in the same way.
    """

    saved = ("weights", "buffers")

    @classmethod
    def initialise(
        cls, make_module: Callable[[], nn.Module], seeds: Sequence[int], device: torch.device, *, compiles: bool = False
    ) -> Self:
        modules = []
        for seed in seeds:
            with torch.random.fork_rng(devices=[]), refusing_large_networks(len(seeds)):
                torch.default_generator.manual_seed(int(stream(seed, "weights").integers(SEED_LIMIT)))
                modules.append(make_module())
        return cls(modules, device, compiles)

    def __init__(self, modules: Sequence[nn.Module], device: torch.device, compiles: bool) -> None:
        self.modules = modules
        self.compiles = compiles  # For the programs that run it.
        template = modules[0]
        # Any module can be run seed by seed. Batching over seeds asks the same of it as recording does.
        self.recordable: bool = getattr(template, "recordable", False)
        self.one_by_one = not self.recordable

        self._places: dict[str, tuple[torch.Size, tuple[int, ...], int]] = {}
        size = 0
        for name, parameter in template.named_parameters():
            if parameter.requires_grad:
                self._places[name] = parameter.shape, self._strides(parameter), size
                size += -(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT

        states = [dict(module.named_parameters()) | dict(module.named_buffers()) for module in modules]
        self.weights = torch.zeros(len(modules), size, device=device)
        self._tensors = self._split(self.weights)
        self.buffers: dict[str, Tensor] = {}
        for name in states[0]:
            stacked = torch.stack([state[name].detach() for state in states]).to(device)
            if name in self._places:
                self._tensors[name].copy_(stacked)
                self._tensors[name].requires_grad_()
            else:
                self._tensors[name] = self.buffers[name] = stacked
        for seed_index, module in enumerate(modules):
            _adopt(module, {name: tensor.detach()[seed_index] for name, tensor in self._tensors.items()})

    def clone(self) -> Self:
        # Left to itself, deepcopy would take every seed's buffers along with each module.
        modules = [copy.deepcopy(m, {id(buffer): buffer.clone() for buffer in m.buffers()}) for m in self.modules]
        return type(self)(modules, self.weights.device, self.compiles)

    def by_name(self) -> dict[str, Tensor]:
        """What the modules' `state_dict` holds, as live tensors with a leading axis of seeds."""
        kept = self.modules[0].state_dict()
        return {name: tensor.detach() for name, tensor in self._tensors.items() if name in kept}

    def __call__(self, inputs: Tensor, *, training: bool = False, differentiable: bool = False) -> Tensor:
        """Only a training pass drops units out or moves running statistics. It is always differentiable."""
        in_use = self.modules if self.one_by_one else self.modules[:1]
        for module in in_use:
            if module.training != training:
                module.train(training)
        with torch.set_grad_enabled(training or differentiable):
            if self.one_by_one:
                return torch.stack([module(batch) for module, batch in zip(in_use, inputs, strict=True)])
            return vmap(functional_call, in_dims=(None, 0, 0), randomness="different")(in_use[0], self._tensors, inputs)

    def parameters(self) -> list[Tensor]:
        """The leaves that a training pass depends on."""
        if self.one_by_one:
            return [module.get_parameter(name) for module in self.modules for name in self._places]
        return [self._tensors[name] for name in self._places]

    def cut(self, flat: Tensor) -> list[Tensor]:
        """Cut a tensor shaped like `weights` into pieces that match `parameters()`."""
        pieces = list(self._split(flat).values())
        return [piece[row] for row in range(len(flat)) for piece in pieces] if self.one_by_one else pieces

    def move_toward(self, other: StackedModule, fraction: float = 1.0) -> None:
        """w ← w + fraction × (other − w). Buffers are copied, being averages already."""
        if fraction == 1:
            self.weights.copy_(other.weights)
        else:
            self.weights.lerp_(other.weights, fraction)
        for name, buffer in self.buffers.items():
            buffer.copy_(other.buffers[name])

    def _strides(self, parameter: Tensor) -> tuple[int, ...]:
        # Batched products give a matrix's gradient transposed. Stored that way too, it is copied as one block.
        # A product with few outputs, though, is four times faster the usual way round.
        if parameter.ndim == 2 and len(parameter) >= _ALIGNMENT and not self.one_by_one:
            return 1, len(parameter)
        return torch.empty_like(parameter).stride()

    def _split(self, flat: Tensor) -> dict[str, Tensor]:
        return {
            name: flat.as_strided((len(flat), *shape), (flat.stride(0), *strides), offset).detach()
            for name, (shape, strides, offset) in self._places.items()
        }


def _adopt(module: nn.Module, tensors: dict[str, Tensor]) -> None:
    """Put these tensors in place of the module's own, under every name where weights are tied."""
    new: dict[int, Tensor] = {id(old): tensors[name] for name, old in module.named_buffers()}
    new |= {id(old): nn.Parameter(tensors[name], old.requires_grad) for name, old in module.named_parameters()}
    named = [*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)]
    for name, old in named:
        owner, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(owner), attribute, new[id(old)])
