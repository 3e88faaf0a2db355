"""Operators that update lists of tensors in place, as Adam's step and a Polyak average do."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from rlx.backend.compiler.formulas import FORMULAS
from rlx.backend.compiler.loops import Plan
from rlx.backend.compiler.number import Number
from rlx.backend.compiler.support import require


def _for_each(formula: Callable[..., Any], plan: Plan, tensors: list[Tensor], *operands: Any) -> None:
    """An operand is a list with an item for each tensor, or one for them all."""
    require(isinstance(tensors, list))  # The overloads that return new tensors start with those.
    for number, tensor in enumerate(tensors):
        plan.map(tensor, formula, tensor, *(each[number] if isinstance(each, list) else each for each in operands))


def _adam(
    plan: Plan,
    *lists: list[Tensor],
    lr: Any,
    beta1: float,
    beta2: float,
    eps: float,
    grad_scale: Any = None,
    **rest: Any,
) -> None:
    """Unlike torch's, it does not write the gradients back after it has divided them by `grad_scale`."""
    require(len(lists) == 6 and min(beta1, beta2) > 0)
    require(not any(isinstance(value, Tensor) or value for value in rest.values()))

    def corrections(step: Number, lr: Number, scale: Number) -> tuple[Number, ...]:
        first, second = (-(step * math.log(beta)).expm1() for beta in (beta1, beta2))
        return lr / first, 1 / second.sqrt(), 1 / scale

    def descend(weight: Number, grad: Number, mean: Number, square: Number, *factors: Number) -> tuple[Number, ...]:
        rate, gain, inverse_scale = factors
        grad = grad * inverse_scale
        mean, square = mean + (1 - beta1) * (grad - mean), beta2 * square + (1 - beta2) * grad * grad
        return weight - rate * mean / (square.sqrt() * gain + eps), mean, square

    by_step: dict[int, list[Tensor]] = {}
    for weight, grad, mean, square, step in zip(*lists[:4], lists[5], strict=True):
        if (factors := by_step.get(step.data_ptr())) is None:
            factors = by_step[step.data_ptr()] = [weight.new_empty(()) for _ in range(3)]
            scalars = (x.view(()) if isinstance(x, Tensor) else x for x in (step, lr, grad_scale))
            plan.map(factors, corrections, *(1 if x is None else x for x in scalars))
        plan.map((weight, mean, square), descend, weight, grad, mean, square, *factors)


OPTIMIZERS: dict[str, Callable[..., object]] = {
    **{f"_foreach_{name}": partial(_for_each, FORMULAS[name]) for name in ("add", "lerp", "mul")},
    "_fused_adam": _adam,
}
