"""Torch's operators that work on each number alone, with torch's own parameters."""

import math
import operator
from collections.abc import Callable
from typing import Any

from rlx.backend.compiler.number import BOOL, Number

_LARGEST = 3.4028234663852886e38
_GELU_SLOPE, _GELU_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715  # Its tanh form, written with a sigmoid.


def _clamp(x: Number, min: Any = None, max: Any = None) -> Number:
    x = x if min is None else x.at_least(min)
    return x if max is None else x.at_most(max)


def _lerp(start: Number, end: Number, weight: Number) -> Number:
    """From the nearer end, so that a weight of 1 gives `end` exactly."""
    return (abs(weight) < 0.5).choose(start + weight * (end - start), end - (1 - weight) * (end - start))


def _sign(x: Number) -> Number:
    return (x > 0) - (x < 0)


def _sigmoid(x: Number) -> Number:
    return 1 / (1 + (-x).exp())


def _softplus(x: Number, beta: Any = 1, threshold: Any = 20) -> Number:
    return (x * beta > threshold).choose(x, (x * beta).exp().log1p() / beta)


def _silu_backward(grad: Number, x: Number) -> Number:
    gate = _sigmoid(x)
    return grad * gate * (1 + x * (1 - gate))


def _mish_backward(grad: Number, x: Number) -> Number:
    gate = _softplus(x).tanh()
    return grad * (gate + x * _sigmoid(x) * (1 - gate * gate))


def _elu(x: Number, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Number:
    return (x > 0).choose(x, (x * input_scale).expm1() * alpha) * scale


def _elu_backward(grad: Number, alpha: Any, scale: Any, input_scale: Any, is_result: Number, x: Number) -> Number:
    below = is_result.choose(x + alpha * scale, (x * input_scale).exp() * alpha * scale) * input_scale
    return grad * (x <= 0).choose(below, scale)


def _gelu_gate(x: Number, approximate: str) -> Number:
    if approximate == "tanh":
        return _sigmoid(_GELU_SLOPE * (x + _GELU_CUBIC * x * x * x))
    return 0.5 * (x * -math.sqrt(0.5)).erfc()


def _gelu_backward(grad: Number, x: Number, approximate: str = "none") -> Number:
    gate = _gelu_gate(x, approximate)
    if approximate == "tanh":
        return grad * (gate + x * gate * (1 - gate) * _GELU_SLOPE * (1 + 3 * _GELU_CUBIC * x * x))
    return grad * (gate + x * (-0.5 * x * x).exp() * (1 / math.sqrt(2 * math.pi)))


FORMULAS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "add": lambda a, b, alpha=1: a + alpha * b,
    "addcdiv": lambda a, b, c, value=1: a + value * b / c,
    "addcmul": lambda a, b, c, value=1: a + value * b * c,
    "atanh": lambda x: (0.5 * (2 * abs(x) / (1 - abs(x))).log1p()).function("copysign", x),
    "bitwise_and": operator.and_,
    "bitwise_not": operator.invert,
    "bitwise_or": operator.or_,
    "clamp": _clamp,
    "clamp_max": Number.at_most,
    "clamp_min": Number.at_least,
    "div": lambda a, b: a / b,
    "elu": _elu,
    "elu_backward": _elu_backward,
    "eq": Number.equals,
    "exp": Number.exp,
    "expm1": Number.expm1,
    "floor": lambda x: x.function("floor"),
    "ge": operator.ge,
    "gelu": lambda x, approximate="none": x * _gelu_gate(x, approximate),
    "gelu_backward": _gelu_backward,
    "gt": operator.gt,
    "hardtanh": lambda x, low=-1, high=1: _clamp(x, low, high),
    "hardtanh_backward": lambda grad, x, low, high: ((x <= low) | (x >= high)).choose(0, grad),
    "isnan": Number.is_nan,
    "le": operator.le,
    "leaky_relu": lambda x, slope=0.01: x * (x > 0).choose(1.0, slope),
    "leaky_relu_backward": lambda grad, x, slope, is_result: grad * (x > 0).choose(1.0, slope),
    "lerp": _lerp,
    "log": Number.log,
    "log1p": Number.log1p,
    "log_sigmoid_backward": lambda grad, x, buffer: grad * (x < 0).choose(1, buffer) / (1 + buffer),
    "logical_and": lambda a, b: a.to(BOOL) & b.to(BOOL),
    "logical_not": lambda x: ~x.to(BOOL),
    "logical_or": lambda a, b: a.to(BOOL) | b.to(BOOL),
    "lt": operator.lt,
    "masked_fill": lambda x, mask, value: mask.choose(value, x),
    "maximum": Number.at_least,
    "minimum": Number.at_most,
    "mish": lambda x: x * _softplus(x).tanh(),
    "mish_backward": _mish_backward,
    "mul": operator.mul,
    "nan_to_num": lambda x, nan=0.0: x.is_nan().choose(nan, _clamp(x, -_LARGEST, _LARGEST)),
    "ne": Number.differs,
    "neg": operator.neg,
    "reciprocal": lambda x: 1 / x,
    "relu": lambda x: (x < 0).choose(0, x) + 0.0,  # Without the sum, LLVM makes a masked store, which is slow.
    "rsqrt": lambda x: 1 / x.sqrt(),
    "rsub": lambda a, b, alpha=1: b - alpha * a,
    "sgn": _sign,
    "sigmoid": _sigmoid,
    "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
    "sign": _sign,
    "silu": lambda x: x * _sigmoid(x),
    "silu_backward": _silu_backward,
    "softplus": _softplus,
    "softplus_backward": lambda grad, x, beta, threshold: grad * (x * beta > threshold).choose(1, _sigmoid(x * beta)),
    "sqrt": Number.sqrt,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "tanh": Number.tanh,
    "tanh_backward": lambda grad, y: grad * (1 - y * y),
    "threshold_backward": lambda grad, x, threshold: (x <= threshold).choose(0, grad),
    "where": Number.choose,
    "xlogy": lambda x, y: (x.equals(0) & ~y.is_nan()).choose(0, x * y.log()),
}
