"""Numbers inside a kernel. Arithmetic on them writes LLVM's instructions, with torch's rules for types and NaN."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

from llvmlite import ir

BOOL, INTEGER, FLOAT = _KINDS = ir.IntType(1), ir.IntType(64), ir.FloatType()  # In the order of promotion.

_LOG_2_HIGH = 355 / 512  # So short that its product with any exponent is exact.
_WORD = ir.IntType(32)
_FRACTION_BITS, _EXPONENT_BIAS = 23, 127
_ROUNDER = 1.5 * 2**23 + 2 * _EXPONENT_BIAS  # A float this large has no fraction, and its low bits are an integer.
_ROOT_OF_HALF = 0x3F3504F3  # The bits of √½.
# From Numerical Recipes, lowest order first. Its relative error is below 1.2e-7.
_ERFC_SERIES = (
    *(-1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806),
    *(0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277),
)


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

    def __invert__(self) -> Number:
        return Number(self.code, self.code.not_(self.value))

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

    def sqrt(self) -> Number:
        return self.function("sqrt")

    # The functions below are written out because the C library's would take one number at a time.

    def exp(self) -> Number:
        """2ⁿ is applied in halves, since it may be out of range where the result is not. At −176, they are zero."""
        code, (n, rest) = self.code, self.at_least(-176.0).at_most(89.0)._exp_in_parts()
        half = code.lshr(n, _WORD(1))
        power = _power_of_two(code, half)
        return power.function("fmuladd", rest, power) * _power_of_two(code, code.sub(n, half))

    def expm1(self) -> Number:
        """exp − 1, with no loss of digits near 0."""
        return 2 * self.at_least(-80.0).at_most(89.0)._half_of_expm1()

    def tanh(self) -> Number:
        grown = (2 * self).at_least(-20.0).at_most(20.0)._half_of_expm1()
        return grown / (grown + 1)

    def erfc(self) -> Number:
        t = 1 / (1 + 0.5 * abs(self))
        tail = t * (t._polynomial(_ERFC_SERIES) - self * self).exp()
        return (self < 0).choose(2 - tail, tail)

    def log(self) -> Number:
        """This is 2ⁿ m, with m between √½ and √2, and log m = 2 atanh((m − 1) / (m + 1))."""
        code, is_subnormal = self.code, self < 2.0**-126
        bits = code.bitcast((self * is_subnormal.choose(2.0**_FRACTION_BITS, 1.0)).value, _WORD)
        exponent = code.ashr(code.sub(bits, _WORD(_ROOT_OF_HALF)), _WORD(_FRACTION_BITS))
        m = Number(code, code.bitcast(code.sub(bits, code.shl(exponent, _WORD(_FRACTION_BITS))), FLOAT))
        n = Number(code, code.sitofp(exponent, FLOAT)) - is_subnormal.choose(float(_FRACTION_BITS), 0.0)
        s = (m - 1) / (m + 1)
        result = n.function("fmuladd", math.log(2), s * (s * s)._polynomial([2 / odd for odd in range(1, 10, 2)]))
        at_edges = self.equals(0).choose(-math.inf, (self < 0).choose(math.nan, self))
        return ((self > 0) & (self < math.inf)).choose(result, at_edges)

    def log1p(self) -> Number:
        """The last term gives back what the sum 1 + x has rounded away."""
        total = 1 + self
        return total.log() + ((total > 0) & (total < math.inf)).choose((self - (total - 1)) / total, 0)

    def _half_of_expm1(self) -> Number:
        """Halved, so that the power of two is in range up to where exp overflows."""
        n, rest = self._exp_in_parts()
        power = _power_of_two(self.code, self.code.sub(n, _WORD(_EXPONENT_BIAS + 1)))
        return power.function("fmuladd", rest, power - 0.5)

    def _exp_in_parts(self) -> tuple[ir.Value, Number]:
        """This is n log 2 + r. Returns a word whose low bits are n plus twice the exponent's bias, and exp(r) − 1."""
        code, rounded = self.code, self.function("fmuladd", 1 / math.log(2), _ROUNDER)
        n = rounded - _ROUNDER
        r = n.function("fmuladd", _LOG_2_HIGH - math.log(2), n.function("fmuladd", -_LOG_2_HIGH, self))
        series = r._polynomial([1 / math.factorial(order) for order in range(1, 8)])
        return code.bitcast(rounded.value, _WORD), series * r

    def _polynomial(self, coefficients: Sequence[float]) -> Number:
        total = as_number(self.code, coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total.function("fmuladd", self, coefficient)
        return total


def _power_of_two(code: ir.IRBuilder, biased_exponent: ir.Value) -> Number:
    return Number(code, code.bitcast(code.shl(biased_exponent, _WORD(_FRACTION_BITS)), FLOAT))


def as_number(code: ir.IRBuilder, operand: Any) -> Number:
    if isinstance(operand, Number):
        return operand
    if isinstance(operand, float):
        return Number(code, FLOAT(ctypes.c_float(operand).value))  # Beyond float32's range it is infinite.
    return Number(code, {bool: BOOL, int: INTEGER}[type(operand)](operand))


def call(code: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return code.call(code.module.globals.get(name) or ir.Function(code.module, signature, name), arguments)
