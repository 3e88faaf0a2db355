"""Moves blocks of a matrix between memory, in any layout, and vector registers with a row in each."""

from collections.abc import Iterable, Sequence
from typing import Any

from llvmlite import ir
from torch import Tensor

from rlx.backend.compiler.kernel import Kernel
from rlx.backend.compiler.number import FLOAT

Index = tuple[Any, Any, Any]  # Batch, row and column.

QUAD = 4  # Shuffles are cheapest within 128 bits, so a transpose is made of 4 × 4 blocks, side by side in a vector.
_LANE = ir.IntType(32)


def vector_type(width: int) -> ir.VectorType:
    return ir.VectorType(FLOAT, max(QUAD, 1 << (width - 1).bit_length()))


def splat(code: ir.IRBuilder, value: ir.Value, vector: ir.VectorType) -> ir.Value:
    return _shuffle(code, [0] * len(vector), code.insert_element(vector(None), value, _LANE(0)))


def load_rows(kernel: Kernel, matrices: Tensor, start: Index, height: int, width: int) -> list[ir.Value]:
    """Zeros fill the vectors up."""
    code, (batch, row, column), lanes = kernel.code, start, len(vector_type(width))
    if not is_column_major(matrices):
        return [_load_row(kernel, matrices, (batch, row + offset, column), width) for offset in range(height)]
    rows = []
    for top in range(0, height, QUAD):
        count = min(QUAD, height - top)
        quads = [_load_row(kernel, matrices.mT, (batch, column + lane, row + top), count) for lane in range(width)]
        quads += [vector_type(QUAD)(None)] * (lanes - width)
        rows += _transpose_quads(code, [_join(code, quads[first::QUAD]) for first in range(QUAD)])[:count]
    return rows


def store_rows(kernel: Kernel, matrices: Tensor, start: Index, rows: Sequence[ir.Value], width: int) -> None:
    code, (batch, row, column) = kernel.code, start
    if not is_column_major(matrices):
        for offset, values in enumerate(rows):
            _store_row(kernel, matrices, (batch, row + offset, column), values, range(width))
        return
    for top in range(0, len(rows), QUAD):
        group = rows[top : top + QUAD]
        columns = _transpose_quads(code, [*group, *[group[0]] * (QUAD - len(group))])
        for lane in range(width):
            first = lane - lane % QUAD
            place = batch, column + lane, row + top
            _store_row(kernel, matrices.mT, place, columns[lane % QUAD], range(first, first + len(group)))


def is_column_major(matrices: Tensor) -> bool:
    return matrices.stride(1) == 1 and matrices.stride(2) > 1


def _load_row(kernel: Kernel, matrices: Tensor, start: Index, width: int) -> ir.Value:
    code, (batch, row, column), vector = kernel.code, start, vector_type(width)
    if matrices.stride(2) == 0:
        return splat(code, code.load(kernel.address(matrices, start), typ=FLOAT), vector)
    if matrices.stride(2) == 1:
        values = code.load(kernel.address(matrices, start), typ=ir.VectorType(FLOAT, width), align=4)
        return _shuffle(code, (min(lane, width) for lane in range(len(vector))), values)
    values = vector(None)
    for lane in range(width):
        value = code.load(kernel.address(matrices, (batch, row, column + lane)), typ=FLOAT)
        values = code.insert_element(values, value, _LANE(lane))
    return values


def _store_row(kernel: Kernel, matrices: Tensor, start: Index, values: ir.Value, lanes: range) -> None:
    code, (batch, row, column) = kernel.code, start
    if matrices.stride(2) == 1:
        code.store(_shuffle(code, lanes, values), kernel.address(matrices, start), align=4)
        return
    for offset, lane in enumerate(lanes):
        code.store(code.extract_element(values, _LANE(lane)), kernel.address(matrices, (batch, row, column + offset)))


def _transpose_quads(code: ir.IRBuilder, vectors: Sequence[ir.Value]) -> list[ir.Value]:
    """Transposes each 4 × 4 block of four vectors."""
    lanes = len(vectors[0].type)

    def mix(first: ir.Value, second: ir.Value, pattern: Sequence[int]) -> ir.Value:
        chosen = (quad + pick % QUAD + pick // QUAD * lanes for quad in range(0, lanes, QUAD) for pick in pattern)
        return _shuffle(code, chosen, first, second)

    a, b, c, d = vectors
    pairs = [(mix(a, b, pattern), mix(c, d, pattern)) for pattern in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mix(*pair, pattern) for pair in pairs for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _join(code: ir.IRBuilder, parts: Sequence[ir.Value]) -> ir.Value:
    if len(parts) == 1:
        return parts[0]
    low, high = _join(code, parts[: len(parts) // 2]), _join(code, parts[len(parts) // 2 :])
    return _shuffle(code, range(2 * len(low.type)), low, high)


def _shuffle(code: ir.IRBuilder, lanes: Iterable[int], first: ir.Value, second: ir.Value = None) -> ir.Value:
    """Lanes past the end of `first` are those of `second`, or zeros."""
    mask = list(lanes)
    if mask == list(range(len(first.type))):
        return first
    return code.shuffle_vector(first, second or first.type(None), ir.VectorType(_LANE, len(mask))(mask))
