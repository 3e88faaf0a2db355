"""How an operator is handed back to torch."""

from collections.abc import Iterable

from torch import Tensor


class Unsupported(Exception):
    """This use of the operator is left to torch."""


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


def require_disjoint(output: Tensor, others: Iterable[Tensor]) -> None:
    """LLVM is told that a kernel's arguments do not alias, and reorders loads and stores on that promise."""
    start, end = bounds(output)
    require(all(high <= start or end <= low for low, high in map(bounds, others)))


def bounds(tensor: Tensor) -> tuple[int, int]:
    """The addresses that it lies between."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()
