"""Torch's operators that are more than a formula, by name, or by name and overload.

Each takes a plan, the tensors that it fills, and then torch's own parameters.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from torch import Tensor

from rlx.backend.compiler.loops import Plan
from rlx.backend.compiler.losses import LOSSES
from rlx.backend.compiler.movement import MOVEMENT
from rlx.backend.compiler.number import Number
from rlx.backend.compiler.optimizers import OPTIMIZERS
from rlx.backend.compiler.product import PRODUCTS
from rlx.backend.compiler.reductions import REDUCTIONS
from rlx.backend.compiler.support import require

_MOST_LIBRARY_CALLS = 1024  # The C library takes one number at a time. On more, torch's vectors repay a call.


def _from_library(name: str, plan: Plan, output: Tensor, x: Tensor, *others: Any) -> None:
    require(x.numel() <= _MOST_LIBRARY_CALLS)
    plan.map(output, lambda x: x.function(name, *others), x)


def _pow(plan: Plan, output: Tensor, x: Tensor, exponent: float) -> None:
    def by_arithmetic(x: Number) -> Any:
        power = x.sqrt() if abs(exponent) == 0.5 else reduce(operator.mul, [x] * int(abs(exponent)), 1)
        return power if exponent >= 0 else 1 / power

    require(x.is_floating_point())
    if exponent in {-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4}:
        plan.map(output, by_arithmetic, x)
    else:
        _from_library("pow", plan, output, x, exponent)


def _log_sigmoid(plan: Plan, output: Tensor, buffer: Tensor, x: Tensor) -> None:
    plan.map(buffer, lambda x: (-abs(x)).exp(), x)  # Torch's own backward reads it.
    plan.map(output, lambda x, small: x.at_most(0) - small.log1p(), x, buffer)


OPERATORS: dict[str, Callable[..., object]] = {
    **LOSSES,
    **MOVEMENT,
    **OPTIMIZERS,
    **PRODUCTS,
    **REDUCTIONS,
    "cos": partial(_from_library, "cos"),
    "log_sigmoid_forward": _log_sigmoid,
    "pow.Tensor_Scalar": _pow,
    "sin": partial(_from_library, "sin"),
}
