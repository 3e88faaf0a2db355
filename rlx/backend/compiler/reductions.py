"""Operators that reduce over axes, and those that normalize by such a reduction."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlx.backend.compiler.loops import Plan, along, scratch
from rlx.backend.compiler.number import Number
from rlx.backend.compiler.support import require

Dims = Sequence[int] | None


def _kept(output: Tensor, x: Tensor, dims: Dims) -> Tensor:
    """The output of a reduction, with an axis of size 1 for each that is gone."""
    return output.view(scratch(x, dims).shape)


def _sum(plan: Plan, output: Tensor, x: Tensor, dims: Dims = None, keepdim: bool = False) -> None:
    plan.sum(_kept(output, x, dims), lambda x: x, x)


def _mean(plan: Plan, output: Tensor, x: Tensor, dims: Dims = None, keepdim: bool = False) -> None:
    _sum(plan, output, x, dims)
    plan.map(output, lambda total: total / (x.numel() // output.numel()), output)


def _norm(plan: Plan, output: Tensor, x: Tensor, order: float = 2, dims: Dims = None, keepdim: bool = False) -> None:
    require(order == 2)
    plan.sum(_kept(output, x, dims), lambda x: x * x, x)
    plan.map(output, Number.sqrt, output)


def _moments(plan: Plan, mean: Tensor, squares: Tensor, x: Tensor, dims: Dims) -> None:
    """The mean, and the sum of squared deviations from it. Two passes lose no digits to a large mean."""
    _mean(plan, mean, x, dims)
    plan.sum(squares, lambda x, mean: (x - mean) * (x - mean), x, mean)


def _var(
    plan: Plan, output: Tensor, x: Tensor, dims: Dims = None, *, correction: Any = None, keepdim: bool = False
) -> None:
    _moments(plan, scratch(x, dims), _kept(output, x, dims), x, dims)
    freedom = x.numel() // output.numel() - (1 if correction is None else correction)
    require(freedom > 0)
    plan.map(output, lambda squares: squares / freedom, output)


def _std(
    plan: Plan, output: Tensor, x: Tensor, dims: Dims = None, *, correction: Any = None, keepdim: bool = False
) -> None:
    _var(plan, output, x, dims, correction=correction)
    plan.map(output, Number.sqrt, output)


def _extreme(keep: Any, plan: Plan, output: Tensor, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
    require(x.numel())
    plan.copy(best := _kept(output, x, dims), x.as_strided(best.shape, x.stride()))
    plan.map(best, keep, best, x)
    return best


_amax, _amin = partial(_extreme, Number.at_least), partial(_extreme, Number.at_most)


def _extreme_and_index(
    beats: Any, plan: Plan, values: Tensor, places: Tensor, x: Tensor, dim: int, keepdim: bool = False
) -> None:
    def better(top: Number, place: Number, x: Number, position: Number) -> tuple[Number, Number]:
        wins = beats(x, top) | (x.is_nan() > top.is_nan())
        return wins.choose(x, top), wins.choose(position, place)

    best = _kept(values, x, [dim]), _kept(places, x, [dim])
    plan.map(best, lambda first: (first, 0), x.narrow(dim, 0, 1))
    plan.map(best, better, *best, x, along(torch.arange(x.shape[dim]), x, dim))


def _index_of_extreme(
    beats: Any, plan: Plan, output: Tensor, x: Tensor, dim: int | None = None, keepdim: bool = False
) -> None:
    require(dim is not None)
    _extreme_and_index(beats, plan, x.new_empty(output.shape), output, x, dim or 0)


def _exponentials(plan: Plan, output: Tensor, x: Tensor, top: Tensor) -> Tensor:
    """Fills `output` with exp(x − top), and returns their sum over the axes that `top` lacks."""
    plan.map(output, lambda x, top: x - top, x, top)
    plan.map(output, Number.exp, output)  # Apart, so that it is one long loop however short the rows.
    return plan.sum(torch.empty_like(top), lambda x: x, output)


def _logsumexp(plan: Plan, output: Tensor, x: Tensor, dims: Dims, keepdim: bool = False) -> None:
    require(x.is_floating_point())
    top = _amax(plan, output, x, dims)
    plan.map(top, lambda top: abs(top).equals(math.inf).choose(0, top), top)  # Since ∞ − ∞ is NaN.
    total = _exponentials(plan, torch.empty_like(x), x, top)
    plan.map(top, lambda top, total: top + total.log(), top, total)


def _softmax(plan: Plan, output: Tensor, x: Tensor, dim: int, half_to_float: bool) -> None:
    total = _exponentials(plan, output, x, _amax(plan, scratch(x, [dim]), x, [dim]))
    plan.map(output, lambda x, total: x / total, output, total)


def _softmax_backward(plan: Plan, output: Tensor, grad: Tensor, p: Tensor, dim: int, dtype: Any) -> None:
    total = plan.sum(scratch(grad, [dim]), operator.mul, grad, p)
    plan.map(output, lambda p, grad, total: p * (grad - total), p, grad, total)


def _log_softmax(plan: Plan, output: Tensor, x: Tensor, dim: int, half_to_float: bool) -> None:
    total = _exponentials(plan, output, x, top := _amax(plan, scratch(x, [dim]), x, [dim]))
    plan.map(total, Number.log, total)
    plan.map(output, lambda x, top, log_total: x - top - log_total, x, top, total)


def _log_softmax_backward(plan: Plan, output: Tensor, grad: Tensor, log_p: Tensor, dim: int, dtype: Any) -> None:
    plan.map(output, Number.exp, log_p)
    total = plan.sum(scratch(grad, [dim]), lambda grad: grad, grad)
    plan.map(output, lambda p, grad, total: grad - p * total, output, grad, total)


def _layer_norm(
    plan: Plan, output: Tensor, mean: Tensor, scale: Tensor, x: Tensor, shape: Any, weight: Any, bias: Any, eps: float
) -> None:
    _moments(plan, mean, scale, x, range(-len(shape), 0))
    plan.map(scale, lambda squares: 1 / (squares / math.prod(shape) + eps).sqrt(), scale)
    affine = 1 if weight is None else weight, 0 if bias is None else bias
    plan.map(output, lambda x, mean, scale, weight, bias: (x - mean) * scale * weight + bias, x, mean, scale, *affine)


def _layer_norm_backward(plan: Plan, of_x: Any, of_weight: Any, of_bias: Any, *arguments: Any) -> None:
    """A gradient that the output mask does not ask for is None."""
    grad, x, shape, mean, scale, weight, _, _ = arguments
    weight, share = 1 if weight is None else weight, 1 / math.prod(shape)
    y = torch.empty_like(x) if of_x is None else of_x
    plan.map(y, lambda x, mean, scale: (x - mean) * scale, x, mean, scale)
    if of_weight is not None:
        plan.sum(of_weight, operator.mul, grad, y)
    if of_bias is not None:
        plan.sum(of_bias, lambda grad: grad, grad)
    if of_x is not None:
        shift = plan.sum(torch.empty_like(mean), operator.mul, grad, weight)
        tilt = plan.sum(torch.empty_like(mean), lambda grad, weight, y: grad * weight * y, grad, weight, y)

        def of_input(y: Number, grad: Number, weight: Number, shift: Number, tilt: Number, scale: Number) -> Number:
            return (grad * weight - shift * share - y * (tilt * share)) * scale

        plan.map(of_x, of_input, y, grad, weight, shift, tilt, scale)


REDUCTIONS: dict[str, Callable[..., object]] = {
    **dict.fromkeys(["amax", "max.default"], _amax),
    **dict.fromkeys(["amin", "min.default"], _amin),
    "_log_softmax": _log_softmax,
    "_log_softmax_backward_data": _log_softmax_backward,
    "_softmax": _softmax,
    "_softmax_backward_data": _softmax_backward,
    "argmax": partial(_index_of_extreme, operator.gt),
    "argmin": partial(_index_of_extreme, operator.lt),
    "linalg_vector_norm": _norm,
    "logsumexp": _logsumexp,
    "max.dim": partial(_extreme_and_index, operator.gt),
    "mean": _mean,
    "min.dim": partial(_extreme_and_index, operator.lt),
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_backward,
    "std.correction": _std,
    "sum": _sum,
    "var.correction": _var,
}
