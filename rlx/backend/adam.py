"""The gradient step: differentiate, clip each seed by its own norm, and apply Adam."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rlx.backend.stacked_module import StackedModule
from rlx.core.state import Stateful


class StackedAdam(Stateful):
    """Small networks are bound by the number of kernels, and large ones by passes over memory."""

    saved = ("_mean", "_mean_square", "_steps")

    def __init__(self, stack: StackedModule, *, eps: float, max_grad_norm: float | None) -> None:
        self._stack = stack
        self._eps = eps
        self._mean = torch.zeros_like(stack.weights)
        self._mean_square = torch.zeros_like(stack.weights)
        self.total = torch.zeros_like(stack.weights)  # Zero between steps.
        # Tensors, so that a recorded update sees them change.
        self._steps = stack.weights.new_zeros(())
        self._one = stack.weights.new_ones(())
        self._lr = stack.weights.new_zeros(())
        self._max_norm = None if max_grad_norm is None else stack.weights.new_full((), max_grad_norm)
        self._lr_value = 0.0
        self._may_be_recorded = stack.weights.is_cpu or (stack.weights.is_cuda and stack.compiles)

        self._parameters = stack.parameters()
        if stack.one_by_one:
            state = (stack.weights, self._mean, self._mean_square)
            self._vectors = [list(map(_as_vector, stack.cut(flat))) for flat in state]
        else:
            self._gradient = torch.zeros_like(stack.weights)
            self._gradient_pieces = stack.cut(self._gradient)

    def set_lr(self, lr: float) -> None:
        if lr != self._lr_value:
            self._lr.fill_(lr)
            self._lr_value = lr

    def step(self, losses: Tensor, weights: Tensor) -> None:
        """Descend the sum of `weights × losses`, both shaped [seeds, batch]."""
        self._descend(self._differentiate(losses, weights))

    def accumulate(self, losses: Tensor, weights: Tensor) -> None:
        """Add that sum's gradient to `total`, for a batch too large or too uneven for one pass."""
        torch._foreach_add_(self._stack.cut(self.total), list(self._differentiate(losses, weights)))

    def step_on_total(self) -> None:
        self._descend(self._stack.cut(self.total))
        self.total.zero_()

    def _differentiate(self, losses: Tensor, weights: Tensor) -> Sequence[Tensor]:
        # Given the weights as an output gradient, torch would import SymPy to check their shape.
        return torch.autograd.grad((losses * weights).sum(), self._parameters, materialize_grads=True)

    def _descend(self, gradients: Sequence[Tensor]) -> None:
        self._steps.add_(self._one)
        if self._stack.one_by_one:
            self._step_each(gradients)
        else:
            self._step_all(gradients)

    def _step_all(self, gradients: Sequence[Tensor]) -> None:
        """Adam works on each number alone, so one call over all seeds keeps them independent."""
        torch._foreach_copy_(self._gradient_pieces, list(gradients))
        if self._max_norm is not None:
            norms = torch.linalg.vector_norm(self._gradient, dim=1, keepdim=True)
            self._gradient.mul_(self._max_norm / norms.maximum(self._max_norm))
        self._adam([self._gradient], [self._stack.weights], [self._mean], [self._mean_square])

    def _step_each(self, gradients: Sequence[Tensor]) -> None:
        """Gradients are used where autograd left them, and Adam's kernel does the clipping as it reads."""
        count = len(gradients) // len(self._stack.modules)
        for start in range(0, len(gradients), count):
            own = slice(start, start + count)
            flat = list(map(_laid_out_like, self._parameters[own], gradients[own], strict=True))
            excess = None
            if self._max_norm is not None:
                norm = torch.stack([gradient @ gradient for gradient in flat]).sum().sqrt()
                excess = (norm / self._max_norm).maximum(self._one)
            weights, mean, mean_square = (vectors[own] for vectors in self._vectors)
            self._adam(flat, weights, mean, mean_square, excess)

    def _adam(
        self,
        gradients: list[Tensor],
        weights: list[Tensor],
        mean: list[Tensor],
        mean_square: list[Tensor],
        divisor: Tensor | None = None,
    ) -> None:
        # The kernel behind torch.optim.Adam(fused=True), whose wrapper costs more than a small network's step.
        torch._fused_adam_(
            weights,
            gradients,
            mean,
            mean_square,
            [],
            [self._steps] * len(weights),
            lr=self._lr if self._may_be_recorded else self._lr_value,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=self._eps,
            amsgrad=False,
            maximize=False,
            grad_scale=divisor,
        )


def _laid_out_like(weight: Tensor, gradient: Tensor) -> Tensor:
    """The gradient as a vector, in the order in which the weight lies in memory."""
    if gradient.stride() != weight.stride():
        gradient = torch.empty_like(weight).copy_(gradient)
    return _as_vector(gradient)


def _as_vector(dense: Tensor) -> Tensor:
    return dense.as_strided((dense.numel(),), (1,))
