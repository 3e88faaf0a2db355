"""Loops over tensors that broadcast together. Every operator but the matrix product is a few of these."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from torch import Tensor

from rlx.backend.compiler.kernel import Kernel
from rlx.backend.compiler.number import Number, as_number
from rlx.backend.compiler.support import require, require_disjoint


class Plan:
    """The kernels of one operator, in order. An operand is a tensor or a plain number."""

    def __init__(self) -> None:
        self.kernels: list[Kernel] = []

    def kernel(self) -> Kernel:
        self.kernels.append(Kernel())
        return self.kernels[-1]

    def map(self, outputs: Tensor | Sequence[Tensor], formula: Callable[..., Any], *operands: Any) -> None:
        """An output that is broadcast is written many times. If it is an operand too, that makes a reduction."""
        several = [outputs] if isinstance(outputs, Tensor) else outputs
        tensors = [*several, *(operand for operand in operands if isinstance(operand, Tensor))]
        if not all(tensor.numel() for tensor in tensors):
            return
        for output in several:
            require_disjoint(output, (tensor for tensor in tensors if not _is_same_view(tensor, output)))
        kernel = self.kernel()
        with _nest(kernel, tensors) as addresses:
            loaded = map(kernel.load, tensors[len(several) :], addresses[len(several) :], strict=True)
            results = formula(*(next(loaded) if isinstance(x, Tensor) else as_number(kernel.code, x) for x in operands))
            for output, address, result in zip(
                several, addresses, results if several is outputs else [results], strict=False
            ):
                kernel.store(output, address, result)

    def copy(self, output: Tensor, source: Any) -> None:
        self.map(output, lambda x: x, source)

    def sum(self, output: Tensor, formula: Callable[..., Number], *operands: Any, start: Any = 0) -> Tensor:
        """Over the axes along which `output` has size 1."""
        self.copy(output, start)
        self.map(output, lambda total, *each: total.plus_in_any_order(formula(*each)), output, *operands)
        return output

    def gather(self, output: Tensor, table: Tensor, dim: int, index: Tensor) -> None:
        require(table.numel())
        kernel = self.kernel()
        with _nest(kernel, [output, index], table, dim) as (target, _, chosen):
            kernel.store(output, target, kernel.load(table, chosen))

    def scatter(self, table: Tensor, dim: int, index: Tensor, terms: Tensor, adds: bool) -> None:
        require_disjoint(table, [index, terms])
        kernel = self.kernel()
        terms = terms.as_strided(index.shape, terms.stride())
        with _nest(kernel, [terms, index], table, dim) as (address, _, chosen):
            term = kernel.load(terms, address)
            kernel.store(table, chosen, kernel.load(table, chosen) + term if adds else term)


def _is_same_view(a: Tensor, b: Tensor) -> bool:
    """Then a kernel has one argument for both, and reads each number before it writes it."""
    return (a.data_ptr(), a.dtype, a.shape, a.stride()) == (b.data_ptr(), b.dtype, b.shape, b.stride())


@contextmanager
def _nest(kernel: Kernel, tensors: list[Tensor], table: Tensor | None = None, dim: int = 0) -> Iterator[list[Any]]:
    """Each tensor's address, in the innermost loop. Along `dim`, a `table` is indexed by the last tensor."""
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    strides = [list(tensor.expand(shape).stride()) for tensor in tensors]
    if table is not None:
        strides.append(list(table.stride()))
        strides[-1][dim] = 0
    axes = _arranged(shape, np.array(strides, int).T)
    with ExitStack() as loops:
        index = [loops.enter_context(kernel.loop(0, size)) for size, _ in axes]
        steps = [[int(own[position]) for _, own in axes] for position in range(len(strides))]
        addresses = [kernel.address(tensor, index, own) for tensor, own in zip(tensors, steps, strict=False)]
        if table is not None:
            chosen = kernel.checked(kernel.load(tensors[-1], addresses[-1]), table.shape[dim])
            addresses.append(kernel.address(table, [*index, chosen], [*steps[-1], table.stride(dim)]))
        yield addresses


def _arranged(shape: tuple[int, ...], strides: Any) -> list[tuple[int, Any]]:
    """The size of each loop and every tensor's stride in it, outermost first, and merged where memory allows."""
    axes: list[tuple[int, Any]] = []
    for size, own in sorted(zip(shape, strides, strict=True), key=lambda axis: -axis[1].max()):
        if axes and (axes[-1][1] == size * own).all():
            axes[-1] = axes[-1][0] * size, own
        elif size > 1:
            axes.append((size, own))
    return axes


def scratch(like: Tensor, dims: Sequence[int] | None) -> Tensor:
    """Room for a reduction of `like` over these axes, which are kept. As in torch, to name none is to name all."""
    require(like.ndim or not dims)
    reduced = {dim % like.ndim for dim in dims or range(like.ndim)}
    return like.new_empty([1 if dim in reduced else size for dim, size in enumerate(like.shape)])


def along(vector: Tensor, x: Tensor, dim: int) -> Tensor:
    """Laid along one axis of `x`, to broadcast over the others."""
    return vector.view(-1, *[1] * (x.ndim - 1)).movedim(0, dim)
