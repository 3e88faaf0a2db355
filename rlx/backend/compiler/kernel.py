"""One native function, written for the very shapes and strides of its tensors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from llvmlite import ir
from torch import Tensor

from rlx.backend.compiler.number import BOOL, FLOAT, INTEGER, Number, as_number

MOST_TENSORS = 8
POINTER = ir.PointerType()
SIGNATURE = ir.FunctionType(BOOL, [POINTER] * MOST_TENSORS)  # True says that an index was out of range.

_BYTE = ir.IntType(8)
_STORED_AS = {torch.bool: _BYTE, torch.int64: INTEGER, torch.float32: FLOAT}
DTYPES = frozenset(_STORED_AS)


class Kernel:
    """Its source has no addresses, so equal operators on other tensors share their machine code."""

    def __init__(self) -> None:
        self.tensors: dict[int, Tensor] = {}  # Its arguments, by address.
        self._function = ir.Function(ir.Module(), SIGNATURE, "kernel")
        for argument in self._function.args:
            argument.add_attribute("noalias")
        self.code = ir.IRBuilder(self._function.append_basic_block())
        self._has_strayed = self.variable(BOOL(False))

    def finish(self) -> str:
        self.code.ret(self.code.load(self._has_strayed, typ=BOOL))
        return str(self._function.module)

    def variable(self, start: ir.Value) -> ir.Value:
        with self.code.goto_entry_block():
            place = self.code.alloca(start.type)
        self.code.store(start, place)
        return place

    @contextmanager
    def loop(self, start: int, stop: int, step: int = 1) -> Iterator[Number]:
        """As `range`, which must not be empty."""
        code, before = self.code, self.code.block
        code.branch(body := code.append_basic_block())
        code.position_at_end(body)
        counter = code.phi(INTEGER)
        yield Number(code, counter)
        next_counter = code.add(counter, INTEGER(step))
        counter.add_incoming(INTEGER(start), before)
        counter.add_incoming(next_counter, code.block)
        code.cbranch(code.icmp_signed("<", next_counter, INTEGER(stop)), body, after := code.append_basic_block())
        code.position_at_end(after)

    def address(self, tensor: Tensor, index: Sequence[Any], strides: Sequence[int] | None = None) -> ir.Value:
        self.tensors.setdefault(tensor.data_ptr(), tensor)
        base = self._function.args[list(self.tensors).index(tensor.data_ptr())]
        steps = zip(index, tensor.stride() if strides is None else strides, strict=True)
        offset = as_number(self.code, sum(position * stride for position, stride in steps if stride))
        return self.code.gep(base, [offset.value], inbounds=True, source_etype=_STORED_AS[tensor.dtype])

    def load(self, tensor: Tensor, address: ir.Value) -> Number:
        value = self.code.load(address, typ=_STORED_AS[tensor.dtype])
        return Number(self.code, self.code.trunc(value, BOOL) if value.type == _BYTE else value)

    def store(self, tensor: Tensor, address: ir.Value, number: Any) -> None:
        stored = _STORED_AS[tensor.dtype]
        value = as_number(self.code, number).to(BOOL if stored == _BYTE else stored).value
        self.code.store(self.code.zext(value, _BYTE) if stored == _BYTE else value, address)

    def checked(self, index: Number, size: int) -> Number:
        """An index that is safe to use. One that was not is reported when the kernel ends."""
        strays = (index < 0) | (index >= size)
        self.code.store(self.code.or_(self.code.load(self._has_strayed, typ=BOOL), strays.value), self._has_strayed)
        return strays.choose(0, index)
