"""Matrix products, a tile of registers at a time. At these sizes a BLAS call is mostly overhead."""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from torch import Tensor

from rlx.backend.compiler.kernel import Kernel
from rlx.backend.compiler.loops import Plan
from rlx.backend.compiler.machine_code import vector_lanes
from rlx.backend.compiler.number import FLOAT, Number, as_number, call
from rlx.backend.compiler.support import require, require_disjoint
from rlx.backend.compiler.vectors import QUAD, is_column_major, load_rows, splat, store_rows, vector_type

_WIDEST = 512  # Beyond this, the operands fall out of the cache unless they are cut up, as a BLAS does.
_DEEPEST = 4096  # The panel is on the stack. A weight's gradient is as deep as the batch is large.
_LEAST_SUMS = 8  # Vectors in a tile. With fewer, each multiply-add waits for the one before.


def _mv(plan: Plan, output: Tensor, matrix: Tensor, vector: Tensor) -> None:
    plan.sum(output[..., None], lambda a, b: a * b, matrix, vector)


def _addmm(
    plan: Plan, output: Tensor, bias: Tensor, left: Tensor, right: Tensor, beta: Any = 1, alpha: Any = 1
) -> None:
    require(beta == alpha == 1)
    _bmm(plan, output[None], left[None], right[None], bias.expand(1, *output.shape))


def _bmm(plan: Plan, output: Tensor, left: Tensor, right: Tensor, bias: Tensor | None = None) -> None:
    (_, rows, columns), depth = output.shape, left.shape[2]
    require(output.is_floating_point() and 0 < depth <= _DEEPEST and columns <= _WIDEST)
    # Each panel reads all of `left` again, which a deep one repays only if it is short or is read in order.
    require(depth <= _WIDEST or rows <= (_WIDEST if left.stride(2) == 1 else _WIDEST // 4))
    require_disjoint(output, [left, right] if bias is None else [left, right, bias])
    if min(rows, columns) < 4 and depth >= 16 and left.stride(2) == right.stride(1) == 1:
        # A few dot products for each row, as in a network's last layer.
        start = 0 if bias is None else bias[:, :, None]
        plan.sum(output[:, :, None], lambda a, b: a * b, left[..., None], right[:, None], start=start)
    elif _cycles(output, left, right) <= _cycles(output.mT, right.mT, left.mT):
        _multiply(plan.kernel(), output, left, right, bias)
    else:
        _multiply(plan.kernel(), output.mT, right.mT, left.mT, None if bias is None else bias.mT)


def _multiply(kernel: Kernel, output: Tensor, left: Tensor, right: Tensor, bias: Tensor | None) -> None:
    batches, rows, columns = output.shape
    with kernel.loop(0, batches) as batch:
        for column, width in _blocks(kernel, columns, 2 * vector_lanes()):
            panel = _pack(kernel, right, batch, column, width)
            for row, height in _blocks(kernel, rows, _tile_height(rows, width)):
                sums = _products(kernel, left, batch, [row + offset for offset in range(height)], panel)
                if bias is not None:
                    biases = load_rows(kernel, bias, (batch, row, column), height, width)
                    sums = list(map(kernel.code.fadd, sums, biases, strict=True))
                store_rows(kernel, output, (batch, row, column), sums, width)


def _cycles(output: Tensor, left: Tensor, right: Tensor) -> float:
    """Roughly, to choose between a product and its transpose."""

    def to_move(matrices: Tensor) -> float:
        return matrices.numel() * (1 / 8 if matrices.stride(2) <= 1 else 1 / 3 if is_column_major(matrices) else 1)

    (batches, rows, columns), depth = output.shape, left.shape[2]
    panels, rest = divmod(columns, 2 * vector_lanes())
    steps = panels * _steps(rows, 2 * vector_lanes()) + (_steps(rows, rest) if rest else 0)
    return to_move(output) + to_move(right) + batches * depth * steps / 2


def _tile_height(rows: int, width: int) -> int:
    """Twelve vectors of sums and their operands fill 16 registers. A lower tile may leave a better remainder."""
    return min((6, 5, 4) if width > vector_lanes() else (8,), key=lambda height: _steps(rows, width, height))


def _steps(rows: int, width: int, height: int | None = None) -> int:
    """The time for one term of a panel's sums, in multiply-adds. Each tile also loads its operands."""
    height, vectors = height or _tile_height(rows, width), -(-width // vector_lanes())
    whole, rest = divmod(rows, height)
    return sum(count * (max(size * vectors, _LEAST_SUMS) + 1) for count, size in ((whole, height), (rest > 0, rest)))


def _blocks(kernel: Kernel, total: int, size: int) -> Iterator[tuple[Any, int]]:
    """The start and the size of the whole blocks, inside a loop over them, and then of what is left."""
    if whole := total - total % size:
        with kernel.loop(0, whole, size) as start:
            yield start, size
    if total > whole:
        yield whole, total - whole


def _pack(kernel: Kernel, right: Tensor, batch: Number, column: Any, width: int) -> ir.Value:
    """These columns as vectors that lie end to end, where they stay in the first cache."""
    code = kernel.code
    with code.goto_entry_block():
        panel = code.alloca(vector_type(width), right.shape[1])
    for inner, height in _blocks(kernel, right.shape[1], QUAD if is_column_major(right) else 1):
        for offset, terms in enumerate(load_rows(kernel, right, (batch, inner, column), height, width)):
            code.store(terms, code.gep(panel, [as_number(code, inner + offset).value]))
    return panel


def _products(kernel: Kernel, left: Tensor, batch: Number, rows: list[Any], panel: ir.Value) -> list[ir.Value]:
    code, vector = kernel.code, panel.allocated_type
    sums = [kernel.variable(vector(None)) for _ in rows]
    with kernel.loop(0, left.shape[2]) as inner:
        terms = code.load(code.gep(panel, [inner.value]))
        for row, total in zip(rows, sums, strict=True):
            factor = splat(code, code.load(kernel.address(left, (batch, row, inner)), typ=FLOAT), vector)
            code.store(call(code, f"llvm.fmuladd.v{len(vector)}f32", vector, factor, terms, code.load(total)), total)
    return [code.load(total) for total in sums]


PRODUCTS: dict[str, Callable[..., object]] = {
    "addmm.default": _addmm,
    "bmm.default": _bmm,
    "dot": _mv,
    "mm.default": lambda plan, output, left, right: _bmm(plan, output[None], left[None], right[None]),
    "mv": _mv,
}
