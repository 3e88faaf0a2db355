"""The gradient step: clip one seed's gradient by its norm, and apply Adam."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from rlx.backend.stacked_module import StackedModule
from rlx.backend.stacking import stacked_zeros
from rlx.core.schedules import Schedule
from rlx.core.state import Stateful


@dataclass(frozen=True)
class Adam:
    """An optimiser's settings. `schedule` is a factor on `lr`."""

    lr: float
    schedule: Schedule | None = None
    eps: float = 1e-8
    max_grad_norm: float | None = None


class StackedAdam(Stateful):
    """Adam for each seed, over the parameters in `names`: those of each network that it trains."""

    saved = ("_mean", "_mean_square", "_steps")

    def __init__(self, stacks: dict[str, StackedModule], names: dict[str, list[str]], settings: Adam) -> None:
        self._stacks, self._names, self._settings = stacks, names, settings
        weights = next(iter(stacks.values())).weights
        self._mean, self._mean_square = self._zeros(), self._zeros()
        self._steps = stacked_zeros(len(weights), [], torch.float32, weights.device)
        self._lr, self._lr_value = weights.new_zeros(()), 0.0  # A tensor, so that a trace sees it change.
        self._takes_tensor_lr = weights.is_cpu or weights.is_cuda
        self._vectors: dict[int, list[tuple[Tensor, Tensor, Tensor]]] = {}

    def _zeros(self) -> dict[str, Tensor]:
        return {
            name: stacked_zeros(len(stack.weights), stack.weights.shape[1:], torch.float32, stack.weights.device)
            for name, stack in self._stacks.items()
        }

    @cached_property
    def totals(self) -> dict[str, Tensor]:
        """Where gradients are summed, for a batch too large or too uneven for one pass. Zero between steps."""
        return self._zeros()

    def set_lr(self, lr: float) -> None:
        if lr != self._lr_value:
            self._lr.fill_(lr)
            self._lr_value = lr

    def parameters(self, seed_index: int) -> list[Tensor]:
        return [
            self._stacks[network].modules[seed_index].get_parameter(name)
            for network, names in self._names.items()
            for name in names
        ]

    def pieces(self, flats: dict[str, Tensor], seed_index: int) -> list[Tensor]:
        """One seed's views of tensors shaped like the weights, to match `parameters`."""
        splits = {network: self._stacks[network].split(flat) for network, flat in flats.items()}
        return [splits[network][name][seed_index] for network, names in self._names.items() for name in names]

    def step(self, seed_index: int, gradients: Sequence[Tensor | None]) -> None:
        """A parameter with no gradient stands still. The gradients are overwritten."""
        if seed_index not in self._vectors:
            weights = {name: stack.weights for name, stack in self._stacks.items()}
            state = (self.pieces(flats, seed_index) for flats in (weights, self._mean, self._mean_square))
            self._vectors[seed_index] = list(zip(*state, strict=True))
        vectors, storages = [], set()
        for (weight, mean, mean_square), gradient in zip(self._vectors[seed_index], gradients, strict=True):
            if gradient is not None:
                # Autograd may lay a gradient out in another order, or give two parameters one tensor.
                if not _lies_alike(gradient, weight) or gradient.untyped_storage() in storages:
                    gradient = torch.empty_like(weight).copy_(gradient)
                storages.add(gradient.untyped_storage())
                vectors.append([_as_vector(x) for x in (weight, gradient, mean, mean_square)])
        weights_, gradients_, means, mean_squares = map(list, zip(*vectors, strict=True))
        steps = self._steps[seed_index].add_(1)
        # The kernel behind torch.optim.Adam(fused=True), whose wrapper costs more than a small network's step.
        torch._fused_adam_(
            weights_,
            gradients_,
            means,
            mean_squares,
            [],
            [steps] * len(vectors),
            lr=self._lr if self._takes_tensor_lr else self._lr_value,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=self._settings.eps,
            amsgrad=False,
            maximize=False,
            grad_scale=self._excess(gradients_),
        )

    def _excess(self, gradients: list[Tensor]) -> Tensor | None:
        """What the gradients are divided by, which Adam's kernel does as it reads them."""
        if self._settings.max_grad_norm is None:
            return None
        if gradients[0].is_cpu:
            norm = torch.stack([gradient @ gradient for gradient in gradients]).sum().sqrt()
        else:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        return (norm / self._settings.max_grad_norm).clamp(min=1)


def _lies_alike(one: Tensor, other: Tensor) -> bool:
    return all(a == b or size == 1 for a, b, size in zip(one.stride(), other.stride(), one.shape, strict=True))


def _as_vector(dense: Tensor) -> Tensor:
    return dense.as_strided((dense.numel(),), (1,))
