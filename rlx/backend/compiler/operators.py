"""Torch's other operators, as loops. Each takes a plan, the tensors that it fills, and then torch's own parameters."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rlx.backend.compiler.loops import Plan, scratch
from rlx.backend.compiler.number import Number
from rlx.backend.compiler.product import multiply

Dims = Sequence[int] | None

_WIDEST_PRODUCT = 512  # Beyond this, the operands fall out of the cache unless they are cut up, as a BLAS does.


class Unsupported(Exception):
    """This use of the operator is left to torch."""


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


def _kept(output: Tensor, x: Tensor, dims: Dims) -> Tensor:
    """The output of a reduction, with an axis of size 1 for each that is gone."""
    return output.view(scratch(x, dims or range(x.ndim)).shape)


def _along(vector: Tensor, x: Tensor, dim: int) -> Tensor:
    """Laid along one axis of `x`, to broadcast over the others."""
    return vector.view(-1, *[1] * (x.ndim - 1)).movedim(0, dim)


def _sum(plan: Plan, output: Tensor, x: Tensor, dims: Dims = None, keepdim: bool = False) -> None:
    plan.sum(_kept(output, x, dims), lambda x: x, x)


def _mean(plan: Plan, output: Tensor, x: Tensor, dims: Dims = None, keepdim: bool = False) -> None:
    _sum(plan, output, x, dims)
    plan.map(output, lambda total: total / (x.numel() // output.numel()), output)


def _norm(plan: Plan, output: Tensor, x: Tensor, order: float = 2, dims: Dims = None, keepdim: bool = False) -> None:
    require(order == 2)
    plan.sum(_kept(output, x, dims), lambda x: x * x, x)
    plan.map(output, lambda total: total.function("sqrt"), output)


def _amax(plan: Plan, output: Tensor, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    plan.copy(top := _kept(output, x, dims), x.as_strided(top.shape, x.stride()))
    plan.map(top, Number.at_least, top, x)
    return top


def _max(plan: Plan, values: Tensor, places: Tensor, x: Tensor, dim: int, keepdim: bool = False) -> None:
    def better(top: Number, place: Number, x: Number, position: Number) -> tuple[Number, Number]:
        wins = (x > top) | (x.is_nan() > top.is_nan())
        return wins.choose(x, top), wins.choose(position, place)

    best = _kept(values, x, [dim]), _kept(places, x, [dim])
    plan.map(best, lambda first: (first, 0), x.narrow(dim, 0, 1))
    plan.map(best, better, *best, x, _along(torch.arange(x.shape[dim]), x, dim))


def _argmax(plan: Plan, output: Tensor, x: Tensor, dim: int | None = None, keepdim: bool = False) -> None:
    require(dim is not None)
    _max(plan, x.new_empty(output.shape), output, x, dim or 0)


def _exponentials(plan: Plan, output: Tensor, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Fills `output` with exp(x − max x), and returns that maximum and their sum."""
    top = _amax(plan, scratch(x, [dim]), x, [dim])
    plan.map(output, lambda x, top: x - top, x, top)
    plan.map(output, Number.exp, output)  # Apart, so that it is one long loop however short the rows.
    return top, plan.sum(scratch(x, [dim]), lambda x: x, output)


def _softmax(plan: Plan, output: Tensor, x: Tensor, dim: int, half_to_float: bool) -> None:
    _, total = _exponentials(plan, output, x, dim)
    plan.map(output, lambda x, total: x / total, output, total)


def _log_softmax(plan: Plan, output: Tensor, x: Tensor, dim: int, half_to_float: bool) -> None:
    top, total = _exponentials(plan, output, x, dim)
    plan.map(total, lambda total: total.function("log"), total)
    plan.map(output, lambda x, top, log_total: x - top - log_total, x, top, total)


def _log_softmax_backward(plan: Plan, output: Tensor, grad: Tensor, log_p: Tensor, dim: int, dtype: Any) -> None:
    plan.map(output, Number.exp, log_p)
    total = plan.sum(scratch(grad, [dim]), lambda grad: grad, grad)
    plan.map(output, lambda p, grad, total: grad - p * total, output, grad, total)


def _layer_norm(
    plan: Plan, output: Tensor, mean: Tensor, scale: Tensor, x: Tensor, shape: Any, weight: Any, bias: Any, eps: float
) -> None:
    require(len(shape) == 1 and weight is None and bias is None)  # A stack of seeds applies those two apart.
    _mean(plan, mean, x, [-1])
    plan.sum(scale, lambda x, mean: (x - mean) * (x - mean), x, mean)
    plan.map(scale, lambda squares: 1 / (squares / shape[0] + eps).function("sqrt"), scale)
    plan.map(output, lambda x, mean, scale: (x - mean) * scale, x, mean, scale)


def _layer_norm_backward(plan: Plan, output: Tensor, of_weight: Any, of_bias: Any, *arguments: Any) -> None:
    grad, x, shape, mean, scale, weight, bias, _ = arguments
    require(len(shape) == 1 and weight is None and bias is None)
    plan.map(output, lambda x, mean, scale: (x - mean) * scale, x, mean, scale)
    shift = plan.sum(scratch(x, [-1]), lambda grad: grad * (1 / shape[0]), grad)
    tilt = plan.sum(scratch(x, [-1]), lambda grad, y: grad * y * (1 / shape[0]), grad, output)
    plan.map(output, lambda y, grad, a, b, scale: (grad - a - y * b) * scale, output, grad, shift, tilt, scale)


def _bmm(plan: Plan, output: Tensor, left: Tensor, right: Tensor) -> None:
    require(output.is_floating_point() and left.numel() and max(right.shape[1:]) <= _WIDEST_PRODUCT)
    multiply(plan, output, left, right)


def _mv(plan: Plan, output: Tensor, matrix: Tensor, vector: Tensor) -> None:
    plan.sum(output[:, None], lambda a, b: a * b, matrix, vector)


def _gather(plan: Plan, output: Tensor, table: Tensor, dim: int, index: Tensor) -> None:
    require(table.ndim == index.ndim > 0)
    plan.gather(output, table, dim, index)


def _index_select(plan: Plan, output: Tensor, table: Tensor, dim: int, index: Tensor) -> None:
    require(table.ndim)
    plan.gather(output, table, dim, _along(index, table, dim))


def _scatter_add(plan: Plan, output: Tensor, start: Tensor, dim: int, index: Tensor, terms: Tensor) -> None:
    require(start.ndim == index.ndim == terms.ndim > 0 and index.numel())
    plan.copy(output, start)
    plan.scatter_add(output, dim, index, terms)


def _cat(plan: Plan, output: Tensor, parts: list[Tensor], dim: int = 0) -> None:
    require(all(part.ndim == output.ndim for part in parts))
    _copy_each(plan, output.split([part.shape[dim] for part in parts], dim), parts)


def _copy_each(plan: Plan, outputs: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    for output, source in zip(outputs, sources, strict=True):
        plan.copy(output, source)


def _add_each(plan: Plan, totals: list[Tensor], terms: list[Tensor]) -> None:
    for total, term in zip(totals, terms, strict=True):
        plan.map(total, lambda total, term: total + term, total, term)


def _adam(plan: Plan, *lists: list[Tensor], lr: Any, beta1: float, beta2: float, eps: float, **others: Any) -> None:
    require(not any(isinstance(value, Tensor) or value for value in others.values()))

    def corrections(step: Number, lr: Number) -> tuple[Number, Number]:
        first, second = (-(step * math.log(beta)).expm1() for beta in (beta1, beta2))
        return lr / first, 1 / second.function("sqrt")

    def descend(weight: Number, grad: Number, mean: Number, square: Number, rate: Number, gain: Number) -> Any:
        mean, square = mean + (1 - beta1) * (grad - mean), beta2 * square + (1 - beta2) * grad * grad
        return weight - rate * mean / (square.function("sqrt") * gain + eps), mean, square

    for weight, grad, mean, square, step in zip(*lists[:4], lists[5], strict=True):
        plan.map(factors := (step.new_empty(()), step.new_empty(())), corrections, step, lr)
        plan.map((weight, mean, square), descend, weight, grad, mean, square, *factors)


def _fill_with_zeros(plan: Plan, output: Tensor, *like: Any, **layout: Any) -> None:
    plan.copy(output, 0)


def _convert(plan: Plan, output: Tensor, source: Any, **layout: Any) -> None:
    plan.copy(output, source)


OPERATORS: dict[str, Callable[..., object]] = {
    **dict.fromkeys(["new_zeros", "zero", "zeros", "zeros_like"], _fill_with_zeros),
    **dict.fromkeys(["_to_copy", "clone", "scalar_tensor"], _convert),
    "_foreach_add.List": _add_each,
    "_foreach_copy": _copy_each,
    "_fused_adam": _adam,
    "_log_softmax": _log_softmax,
    "_log_softmax_backward_data": _log_softmax_backward,
    "_softmax": _softmax,
    "amax": _amax,
    "arange.default": lambda plan, output, end, **layout: plan.copy(output, torch.arange(end)),
    "argmax": _argmax,
    "bmm": _bmm,
    "cat": _cat,
    "copy": lambda plan, output, _, source: plan.copy(output, source),
    "gather": _gather,
    "index_select": _index_select,
    "linalg_vector_norm": _norm,
    "max.dim": _max,
    "mean": _mean,
    "mv": _mv,
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_backward,
    "ones_like": lambda plan, output, like, **layout: plan.copy(output, 1),
    "scatter_add": _scatter_add,
    "stack": lambda plan, output, parts, dim=0: _copy_each(plan, output.unbind(dim), parts),
    "sum": _sum,
}
