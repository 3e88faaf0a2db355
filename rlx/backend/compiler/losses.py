"""Torch's losses and their gradients, with each of its reductions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlx.backend.compiler.loops import Plan
from rlx.backend.compiler.number import Number
from rlx.backend.compiler.support import require

_NONE, _MEAN = 0, 1  # Torch's numbers for `reduction`. The third is the sum.


def _huber(error: Number, delta: float = 1.0) -> Number:
    return (abs(error) < delta).choose(0.5 * error * error, delta * (abs(error) - 0.5 * delta))


def _huber_slope(error: Number, delta: float) -> Number:
    return error.at_least(-delta).at_most(delta)


def _over_beta(huber: Callable[..., Number], error: Number, beta: float = 1.0) -> Number:
    """The smooth L1 loss is Huber's, scaled."""
    require(beta > 0)
    return huber(error, beta) / beta


def _reduce(plan: Plan, output: Tensor, reduction: int, count: Any, formula: Any, *operands: Tensor) -> None:
    if reduction == _NONE:
        plan.map(output, formula, *operands)
    else:
        plan.sum(output, formula, *operands)
    if reduction == _MEAN:
        plan.map(output, lambda total, count: total / count, output, count)


def _loss(of_error: Any, plan: Plan, output: Tensor, x: Tensor, y: Tensor, reduction: int = _MEAN, *rest: Any) -> None:
    require(x.shape == y.shape)
    _reduce(plan, output, reduction, x.numel(), lambda x, y: of_error(x - y, *rest), x, y)


def _loss_backward(
    slope: Any, plan: Plan, output: Tensor, grad: Tensor, x: Tensor, y: Tensor, reduction: int, *rest: Any
) -> None:
    require(x.shape == y.shape)
    share = 1 / x.numel() if reduction == _MEAN else 1
    plan.map(output, lambda grad, x, y: slope(x - y, *rest) * share * grad, grad, x, y)


def _classes(plan: Plan, log_p: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> Tensor:
    """A column of indices, with 0 in place of the one that is ignored."""
    require(log_p.ndim == 2 and log_p.numel() and weight is None)
    plan.map(classes := target.new_empty(target.shape), lambda target: target.equals(ignored).choose(0, target), target)
    return classes[:, None]


def _nll(
    plan: Plan, output: Tensor, count: Tensor, log_p: Tensor, target: Tensor, weight: Any, reduction: int, ignored: int
) -> None:
    classes, chosen = _classes(plan, log_p, target, weight, ignored), log_p.new_empty(target.shape)
    plan.gather(chosen[:, None], log_p, 1, classes)
    plan.sum(count, lambda target: target.differs(ignored) & (reduction != _NONE), target)
    _reduce(plan, output, reduction, count, lambda x, target: target.equals(ignored).choose(0, -x), chosen, target)


def _nll_backward(plan: Plan, output: Tensor, grad: Tensor, *arguments: Any) -> None:
    log_p, target, weight, reduction, ignored, count = arguments
    classes, terms = _classes(plan, log_p, target, weight, ignored), torch.empty_like(target, dtype=grad.dtype)
    count = count if reduction == _MEAN else 1
    plan.map(terms, lambda grad, count, target: target.equals(ignored).choose(0, -grad / count), grad, count, target)
    plan.copy(output, 0)
    plan.scatter(output, 1, classes, terms[:, None], adds=False)


LOSSES: dict[str, Callable[..., object]] = {
    "huber_loss": partial(_loss, _huber),
    "huber_loss_backward": partial(_loss_backward, _huber_slope),
    "mse_loss": partial(_loss, lambda error: error * error),
    "mse_loss_backward": partial(_loss_backward, lambda error: 2 * error),
    "nll_loss_backward": _nll_backward,
    "nll_loss_forward": _nll,
    "smooth_l1_loss": partial(_loss, partial(_over_beta, _huber)),
    "smooth_l1_loss_backward": partial(_loss_backward, partial(_over_beta, _huber_slope)),
}
