"""Batched matrix products, a tile of registers at a time. At these sizes a BLAS call is mostly overhead."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from torch import Tensor

from rlx.backend.compiler.kernel import Kernel
from rlx.backend.compiler.loops import Plan
from rlx.backend.compiler.machine_code import vector_lanes
from rlx.backend.compiler.number import FLOAT, Number, call

_TILE_ROWS = 6  # Of two vectors each. With the operands, that fills 16 registers.
_LANE = ir.IntType(32)


def multiply(plan: Plan, output: Tensor, left: Tensor, right: Tensor) -> None:
    if output.shape[2] < 8 and left.stride(2) == right.stride(1) == 1:
        # A few dot products for each row, as in a network's last layer.
        plan.sum(output[:, :, None], lambda a, b: a * b, left[..., None], right[:, None])
        return
    output, left, right = min((output, left, right), (output.mT, right.mT, left.mT), key=lambda way: _cycles(*way))

    kernel, (batches, rows, columns) = plan.kernel(), output.shape
    with kernel.loop(0, batches) as batch:
        for column, width in _blocks(kernel, columns, 2 * vector_lanes()):
            panel = _pack(kernel, right, batch, column, width)
            for row, height in _blocks(kernel, rows, _TILE_ROWS):
                tile = [row + offset for offset in range(height)]
                for own, sums in zip(tile, _products(kernel, left, batch, tile, panel), strict=True):
                    _store(kernel, output, (batch, own, column), width, sums)


def _cycles(output: Tensor, left: Tensor, right: Tensor) -> float:
    """Roughly. A row that does not lie together in memory is moved one number at a time."""
    moved = sum(tensor.numel() for tensor in (output, right) if tensor.stride(2) != 1)
    return moved + left.numel() * max(output.shape[2] / 16, 1)


def _blocks(kernel: Kernel, total: int, size: int) -> Iterator[tuple[Any, int]]:
    """The start and the size of the whole blocks, inside a loop over them, and then of what is left."""
    if whole := total - total % size:
        with kernel.loop(0, whole, size) as start:
            yield start, size
    if total > whole:
        yield whole, total - whole


def _pack(kernel: Kernel, right: Tensor, batch: Number, column: Any, width: int) -> ir.Value:
    """These columns as vectors that lie end to end, where they stay in the first cache. Zeros fill the vectors up."""
    code, vector = kernel.code, ir.VectorType(FLOAT, 1 << (width - 1).bit_length())
    with code.goto_entry_block():
        panel = code.alloca(vector, right.shape[1])
    with kernel.loop(0, right.shape[1]) as inner:
        if right.stride(2) == 1 and width == len(vector):
            terms = code.load(kernel.address(right, (batch, inner, column)), typ=vector, align=4)
        else:
            terms = vector(None)
            for lane in range(width):
                term = kernel.load(right, kernel.address(right, (batch, inner, column + lane)))
                terms = code.insert_element(terms, term.value, _LANE(lane))
        code.store(terms, code.gep(panel, [inner.value]))
    return panel


def _products(kernel: Kernel, left: Tensor, batch: Number, rows: list[Any], panel: ir.Value) -> list[ir.Value]:
    code, vector = kernel.code, panel.allocated_type
    sums = [kernel.variable(vector(None)) for _ in rows]
    with kernel.loop(0, left.shape[2]) as inner:
        terms = code.load(code.gep(panel, [inner.value]))
        for row, total in zip(rows, sums, strict=True):
            factor = kernel.load(left, kernel.address(left, (batch, row, inner))).value
            lone = code.insert_element(vector(None), factor, _LANE(0))
            spread = code.shuffle_vector(lone, lone, ir.VectorType(_LANE, len(vector))(None))
            code.store(call(code, f"llvm.fmuladd.v{len(vector)}f32", vector, spread, terms, code.load(total)), total)
    return [code.load(total) for total in sums]


def _store(kernel: Kernel, output: Tensor, start: tuple[Any, Any, Any], width: int, sums: ir.Value) -> None:
    code, (batch, row, column) = kernel.code, start
    if output.stride(2) == 1 and width == len(sums.type):
        code.store(sums, kernel.address(output, start), align=4)
    else:
        for lane in range(width):
            code.store(code.extract_element(sums, _LANE(lane)), kernel.address(output, (batch, row, column + lane)))
