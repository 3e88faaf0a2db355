"""Chooses which of a tape's operators become machine code. The rest stay calls to torch, in their places."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

from rlx.backend.compiler.formulas import FORMULAS
from rlx.backend.compiler.kernel import DTYPES, Kernel
from rlx.backend.compiler.loops import Plan
from rlx.backend.compiler.number import FLOAT
from rlx.backend.compiler.operators import OPERATORS
from rlx.backend.compiler.support import Unsupported, require
from rlx.backend.compiler.threads import HAS_SEMAPHORES

_SIZE_WORTH_THREADS = 500_000  # A native kernel keeps to one thread, where torch's need not.


class Operation(NamedTuple):
    """One operator as it was recorded, and the `call` that has torch do it again."""

    op: OpOverload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: list[Any]
    call: Callable[[], Any]


def kernels_of(operation: Operation) -> list[Kernel]:
    """There are none where torch is to do it."""
    op, args, kwargs, outputs, _ = operation
    tensors = [leaf for leaf in tree_leaves((args, kwargs, outputs)) if isinstance(leaf, Tensor)]
    name, plan = op.overloadpacket.__name__.removesuffix("_"), Plan()
    with suppress(Unsupported):
        require(all(tensor.dtype in DTYPES for tensor in tensors))
        require(not any(tensor._is_zerotensor() or tensor.is_neg() for tensor in tensors))  # Memory lacks their values.
        require(all(output.numel() for output in outputs if isinstance(output, Tensor)))
        is_shared_out = name in {"addmm", "mm"} and HAS_SEMAPHORES  # In pieces, by `parallel.in_pieces`.
        require(torch.get_num_threads() == 1 or is_shared_out or _size(name, tensors) < _SIZE_WORTH_THREADS)
        if formula := FORMULAS.get(name):
            _map(plan, formula, operation)
        elif write := OPERATORS.get(f"{name}.{op._overloadname}", OPERATORS.get(name)):
            _bind(write, plan, *outputs, *args, **kwargs)
            write(plan, *outputs, *args, **kwargs)
        return plan.kernels
    return []


def _size(name: str, tensors: list[Tensor]) -> int:
    if name in {"addmm", "bmm", "mm"}:
        left, right = tensors[1:3] if name == "addmm" else tensors[:2]
        return left.numel() * right.shape[-1] // 16  # A product does 16 in the time that a sum does one.
    return max((tensor.numel() for tensor in tensors), default=0)


def _map(plan: Plan, formula: Callable[..., Any], operation: Operation) -> None:
    _, args, kwargs, (output,), _ = operation
    _bind(formula, *args, **kwargs)

    def with_gaps(*numbers: Any) -> Any:
        remaining = iter(numbers)
        result = formula(*(x if x is None else next(remaining) for x in args), **kwargs)
        require(output.is_floating_point() or result.value.type != FLOAT)  # A float would round large integers.
        return result

    plan.map(output, with_gaps, *(x for x in args if x is not None))


def _bind(function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """An option that it has no parameter for, such as `rounding_mode`, must not be passed over."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported from error
