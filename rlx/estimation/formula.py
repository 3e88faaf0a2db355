"""Users' formulas. The text is parsed and its tree is walked; it is never run as code."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from rlx.core.errors import UsageError, did_you_mean
from rlx.core.types import Array

_LONGEST = 1_000
_CONSTANTS = {"pi": np.pi, "e": np.e}
_NUMPY_NAMES = "sin cos tan asin acos atan sinh cosh tanh exp log log2 log10 sqrt abs sign floor ceil".split()  # noqa: SIM905
# Each with its number of arguments.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {name: (getattr(np, name), 1) for name in _NUMPY_NAMES} | {
    "ln": (np.log, 1),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "where": (np.where, 3),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def parse(key: str, text: str) -> ast.expr:
    if len(text) > _LONGEST:
        raise UsageError(f"{key} has over {_LONGEST:,} characters. Put it in a module, and give module:name.")
    try:
        return ast.parse(text.strip().lower().replace("^", "**").replace("−", "-"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"Cannot read {key}={text}. Write products in full, as in 2*x*sin(x).") from error


def evaluate(node: ast.expr, variables: Mapping[str, Array]) -> Any:
    """All values are NumPy floats, so that a comparison can be added and a huge power is just infinite."""

    def apply(function: Callable[..., Any], *operands: ast.expr) -> Any:
        return np.asarray(function(*(evaluate(operand, variables) for operand in operands)), float)

    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(str(number + 0))
        case ast.Name(id=name):
            known: dict[str, Any] = {**_CONSTANTS, **variables}
            if name not in known:
                raise UsageError(f"Unknown name {name}. {did_you_mean(name, known)}")
            return np.asarray(known[name], float)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], left, right)
        case ast.BoolOp(op=op, values=values):
            return apply(lambda *truths: reduce(_OPERATORS[type(op)], truths), *values)
        case ast.Compare(left=left, ops=ops, comparators=rights) if all(type(op) in _OPERATORS for op in ops):
            sides = [evaluate(side, variables) for side in (left, *rights)]
            return reduce(np.logical_and, (_OPERATORS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops))) + 0.0
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in _FUNCTIONS:
                raise UsageError(f"Unknown function {name}. {did_you_mean(name, _FUNCTIONS)}")
            function, count = _FUNCTIONS[name]
            if len(arguments) != count:
                raise UsageError(f"{name} takes {count} argument(s), not {len(arguments)}.")
            return apply(function, *arguments)
    raise UsageError(
        f"A formula has numbers, variables, arithmetic and functions, and cannot have {ast.unparse(node)}."
    )


def constants(node: ast.expr) -> Any:
    """A number, or nested lists of numbers."""
    return (
        [constants(item) for item in node.elts] if isinstance(node, ast.List | ast.Tuple) else float(evaluate(node, {}))
    )
