"""Torch's operators that work on each number alone, with torch's own parameters. Losses here reduce nothing."""

import operator
from collections.abc import Callable
from typing import Any

from rlx.backend.compiler.number import Number

_LARGEST = 3.4028234663852886e38


def _clamp(x: Number, min: Any = None, max: Any = None) -> Number:
    x = x if min is None else x.at_least(min)
    return x if max is None else x.at_most(max)


def _huber(error: Number, delta: Number) -> Number:
    return (abs(error) < delta).choose(0.5 * error * error, delta * (abs(error) - 0.5 * delta))


FORMULAS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "add": lambda a, b, alpha=1: a + alpha * b,
    "addcmul": lambda a, b, c, value=1: a + value * b * c,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "clamp": _clamp,
    "div": lambda a, b: a / b,
    "eq": Number.equals,
    "exp": Number.exp,
    "floor": lambda x: x.function("floor"),
    "ge": operator.ge,
    "gt": operator.gt,
    "huber_loss": lambda x, y, reduction, delta=1.0: _huber(x - y, delta),
    "huber_loss_backward": lambda grad, x, y, reduction, delta: grad * _clamp(x - y, -delta, delta),
    "le": operator.le,
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "log": lambda x: x.function("log"),
    "lt": operator.lt,
    "maximum": Number.at_least,
    "mse_loss": lambda x, y, reduction: (x - y) * (x - y),
    "mse_loss_backward": lambda grad, x, y, reduction: 2 * grad * (x - y),
    "mul": operator.mul,
    "nan_to_num": lambda x, nan=0.0: x.is_nan().choose(nan, _clamp(x, -_LARGEST, _LARGEST)),
    "neg": operator.neg,
    "relu": lambda x: (x < 0).choose(0, x) + 0.0,  # Without the sum, LLVM makes a masked store, which is slow.
    "rsub": lambda a, b, alpha=1: b - alpha * a,
    "sign": lambda x: (x > 0) - (x < 0),
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "tanh": Number.tanh,
    "tanh_backward": lambda grad, y: grad * (1 - y * y),
    "threshold_backward": lambda grad, x, threshold: (x <= threshold).choose(0, grad),
    "where": Number.choose,
}
