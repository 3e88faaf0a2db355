"""Users' formulas. The text is parsed and its tree is walked; it is never run as code."""

import ast
import operator
import warnings
from collections.abc import Callable, Mapping
from functools import partial, reduce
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
        with warnings.catch_warnings(action="ignore"):  # Python's own advice on syntax does not apply.
            return ast.parse(text.strip().lower().replace("^", "**").replace("−", "-"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        if isinstance(error, RecursionError | MemoryError) or "too many nested" in str(error):
            raise UsageError(f"{key} is nested too deeply. Write it with fewer levels of brackets.") from error
        raise UsageError(f"Cannot read {key}={text}. Write products in full, as in 2*x*sin(x).") from error


def evaluate(node: ast.expr, variables: Mapping[str, Array]) -> Any:
    """All values are NumPy floats, so that a comparison can be added and a huge power is just infinite."""
    # A long sum is a tree too deep for recursion, so it is put in postfix order and run on a stack.
    known, pending, steps = {**_CONSTANTS, **variables}, [node], []
    while pending:
        function, operands = _operation(pending.pop(), known)
        steps.append((function, len(operands)))
        pending += operands
    stack: list[Array] = []
    with np.errstate(all="ignore"):
        for function, count in reversed(steps):
            first = len(stack) - count
            stack[first:] = [np.asarray(function(*stack[first:]), float)]
    return stack[0]


def has_variables(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) and part.id not in _CONSTANTS | _FUNCTIONS for part in ast.walk(node))


def _operation(node: ast.expr, known: Mapping[str, Any]) -> tuple[Callable[..., Any], list[ast.expr]]:
    """The function that gives a node's value, and the nodes whose values it takes."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return lambda: np.float64(str(number + 0)), []
        case ast.Name(id=name):
            if name not in known:
                raise UsageError(f"Unknown name {name}. {did_you_mean(name, known)}")
            return lambda: known[name], []
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [operand]
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [left, right]
        case ast.BoolOp(op=op, values=values):
            return lambda *truths: reduce(_OPERATORS[type(op)], truths), values
        case ast.Compare(left=left, ops=ops, comparators=rights) if all(type(op) in _OPERATORS for op in ops):
            return partial(_compare, ops), [left, *rights]
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in _FUNCTIONS:
                raise UsageError(f"Unknown function {name}. {did_you_mean(name, _FUNCTIONS)}")
            function, count = _FUNCTIONS[name]
            if len(arguments) != count:
                raise UsageError(f"{name} takes {count} argument(s), not {len(arguments)}.")
            return function, arguments
    try:
        culprit = ast.unparse(node)
    except RecursionError:
        culprit = f"what starts at character {node.col_offset + 1}"
    raise UsageError(f"A formula has numbers, variables, arithmetic and functions, and cannot have {culprit}.")


def _compare(ops: list[ast.cmpop], *sides: Array) -> Any:
    return reduce(np.logical_and, (_OPERATORS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops)))


def constants(node: ast.expr) -> Any:
    """A number, or nested lists of numbers."""
    return (
        [constants(item) for item in node.elts] if isinstance(node, ast.List | ast.Tuple) else float(evaluate(node, {}))
    )
