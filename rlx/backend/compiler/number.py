"""Numbers inside a kernel. Arithmetic on them writes LLVM's instructions, with torch's rules for types and NaN."""

import math
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

from llvmlite import ir

BOOL, INTEGER, FLOAT = _KINDS = ir.IntType(1), ir.IntType(64), ir.FloatType()  # In the order of promotion.

_LOG_2_HIGH = 355 / 512  # So short that its product with any exponent is exact.
_ROUNDER = 1.5 * 2**23 + 127  # A float this large has no fraction, and its low bits are then a biased exponent.


@dataclass(frozen=True, eq=False)
class Number:
    code: ir.IRBuilder
    value: ir.Value

    def to(self, kind: ir.Type) -> Number:
        code, own = self.code, self.value.type
        if own == kind:
            return self
        if kind == BOOL:
            return self.differs(0)
        if own == FLOAT:
            return Number(code, call(code, "llvm.fptosi.sat.i64.f32", INTEGER, self.value))
        convert = code.sitofp if own == INTEGER else code.uitofp if kind == FLOAT else code.zext
        return Number(code, convert(self.value, kind))

    def _promoted(self, *operands: Any, least: ir.Type = INTEGER) -> list[ir.Value]:
        numbers = [as_number(self.code, operand) for operand in operands]
        kind = max(least, *(number.value.type for number in numbers), key=_KINDS.index)
        return [number.to(kind).value for number in numbers]

    def _arithmetic(self, name: str, other: Any, *, swapped: bool = False, least: ir.Type = INTEGER) -> Number:
        left, right = self._promoted(*((other, self) if swapped else (self, other)), least=least)
        return Number(self.code, getattr(self.code, f"f{name}" if left.type == FLOAT else name)(left, right))

    def _compare(self, relation: str, other: Any) -> Number:
        left, right = self._promoted(self, other)
        of_floats = self.code.fcmp_unordered if relation == "!=" else self.code.fcmp_ordered
        return Number(self.code, (of_floats if left.type == FLOAT else self.code.icmp_signed)(relation, left, right))

    __add__ = __radd__ = partialmethod(_arithmetic, "add")
    __mul__ = __rmul__ = partialmethod(_arithmetic, "mul")
    __sub__ = partialmethod(_arithmetic, "sub")
    __rsub__ = partialmethod(_arithmetic, "sub", swapped=True)
    __truediv__ = partialmethod(_arithmetic, "div", least=FLOAT)
    __rtruediv__ = partialmethod(_arithmetic, "div", swapped=True, least=FLOAT)
    __and__ = partialmethod(_arithmetic, "and_", least=BOOL)
    __or__ = partialmethod(_arithmetic, "or_", least=BOOL)
    __lt__, __le__ = partialmethod(_compare, "<"), partialmethod(_compare, "<=")
    __gt__, __ge__ = partialmethod(_compare, ">"), partialmethod(_compare, ">=")
    equals, differs = partialmethod(_compare, "=="), partialmethod(_compare, "!=")

    def __neg__(self) -> Number:
        return self * -1

    def __abs__(self) -> Number:
        return self.function("fabs") if self.value.type == FLOAT else self.at_least(-self)

    def choose(self, if_true: Any, if_false: Any) -> Number:
        return Number(self.code, self.code.select(self.value, *self._promoted(if_true, if_false, least=BOOL)))

    def is_nan(self) -> Number:
        return self.differs(self)

    def at_least(self, bound: Any) -> Number:
        return self._extreme(bound, "maximum", "smax")

    def at_most(self, bound: Any) -> Number:
        return self._extreme(bound, "minimum", "smin")

    def _extreme(self, other: Any, of_floats: str, of_integers: str) -> Number:
        left, right = self._promoted(self, other)
        name = f"llvm.{of_floats}.f32" if left.type == FLOAT else f"llvm.{of_integers}.i64"
        return Number(self.code, call(self.code, name, left.type, left, right))

    def plus_in_any_order(self, term: Number) -> Number:
        """For a running sum, which LLVM may then share among the lanes of a vector."""
        total = self + term
        if total.value.type == FLOAT:
            total.value.flags.append("reassoc")
        return total

    def function(self, name: str, *others: Any) -> Number:
        """One of LLVM's own, such as sqrt."""
        arguments = self._promoted(self, *others, least=FLOAT)
        return Number(self.code, call(self.code, f"llvm.{name}.f32", FLOAT, *arguments))

    def exp(self) -> Number:
        power, rest = self.at_least(-88.0).at_most(89.0)._exp_in_parts()
        return power * (1 + rest)

    def expm1(self) -> Number:
        """exp − 1, with no loss of digits near 0. For arguments up to 88."""
        power, rest = self.at_least(-88.0)._exp_in_parts()
        return power.function("fmuladd", rest, power - 1)

    def tanh(self) -> Number:
        grown = (2 * self).at_most(20.0).expm1()
        return grown / (grown + 2)

    def _exp_in_parts(self) -> tuple[Number, Number]:
        """2ⁿ and exp(r) − 1, where this is n log 2 + r. The C library's exp would take one number at a time."""
        code, word = self.code, ir.IntType(32)
        rounded = self.function("fmuladd", 1 / math.log(2), _ROUNDER)
        power = code.bitcast(code.shl(code.bitcast(rounded.value, word), word(23)), FLOAT)
        n = rounded - _ROUNDER
        r = n.function("fmuladd", _LOG_2_HIGH - math.log(2), n.function("fmuladd", -_LOG_2_HIGH, self))
        series = as_number(code, 1 / math.factorial(7))
        for order in range(6, 0, -1):
            series = series.function("fmuladd", r, 1 / math.factorial(order))
        return Number(code, power), series * r


def as_number(code: ir.IRBuilder, operand: Any) -> Number:
    if isinstance(operand, Number):
        return operand
    return Number(code, {bool: BOOL, int: INTEGER, float: FLOAT}[type(operand)](operand))


def call(code: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return code.call(code.module.globals.get(name) or ir.Function(code.module, signature, name), arguments)
