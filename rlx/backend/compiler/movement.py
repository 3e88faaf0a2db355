"""Operators that fill, copy, join and index tensors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlx.backend.compiler.loops import Plan, along
from rlx.backend.compiler.support import require


def _fill(plan: Plan, output: Tensor, source: Any, **layout: Any) -> None:
    # Torch converts a plain number, since a kernel's float32 would round a large integer.
    plan.copy(output, source if isinstance(source, Tensor) else output.new_full((), source).item())


def _fill_like(plan: Plan, output: Tensor, like: Any, source: Any, **layout: Any) -> None:
    _fill(plan, output, source)


def _fill_with(value: int, plan: Plan, output: Tensor, *like: Any, **layout: Any) -> None:
    _fill(plan, output, value)


def _leave_empty(plan: Plan, output: Tensor, *like: Any, **layout: Any) -> None:
    plan.kernel()  # It does nothing, but a plan without kernels would be left to torch.


def _copy_each(plan: Plan, outputs: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    for output, source in zip(outputs, sources, strict=True):
        plan.copy(output, source)


def _cat(plan: Plan, output: Tensor, parts: list[Tensor], dim: int = 0) -> None:
    require(all(part.ndim == output.ndim for part in parts))
    _copy_each(plan, output.split([part.shape[dim] for part in parts], dim), parts)


def _view_backward(view: Any, plan: Plan, output: Tensor, grad: Tensor, sizes: Any, *place: int) -> None:
    plan.copy(output, 0)
    plan.copy(view(output, *place), grad)


def _gather(plan: Plan, output: Tensor, table: Tensor, dim: int, index: Tensor) -> None:
    require(table.ndim == index.ndim > 0)
    plan.gather(output, table, dim, index)


def _index_select(plan: Plan, output: Tensor, table: Tensor, dim: int, index: Tensor) -> None:
    require(table.ndim)
    plan.gather(output, table, dim, along(index, table, dim))


def _scatter(adds: bool, plan: Plan, output: Tensor, start: Tensor, dim: int, index: Tensor, terms: Any) -> None:
    if not isinstance(terms, Tensor):
        terms = output.new_full((), terms).expand(index.shape)
    require(start.ndim == index.ndim == terms.ndim > 0 and index.numel())
    plan.copy(output, start)
    plan.scatter(output, dim, index, terms, adds)


def _index_add(plan: Plan, output: Tensor, start: Tensor, dim: int, index: Tensor, terms: Tensor) -> None:
    require(terms.ndim and terms.numel())
    _scatter(True, plan, output, start, dim, along(index, terms, dim).expand(terms.shape), terms)


MOVEMENT: dict[str, Callable[..., object]] = {
    **dict.fromkeys(["_to_copy", "clone", "scalar_tensor"], _fill),
    **dict.fromkeys(["copy", "fill", "full", "full_like"], _fill_like),
    **dict.fromkeys(["empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"], _leave_empty),
    **dict.fromkeys(["new_ones", "ones", "ones_like"], partial(_fill_with, 1)),
    **dict.fromkeys(["new_zeros", "zero", "zeros", "zeros_like"], partial(_fill_with, 0)),
    **dict.fromkeys(["scatter.src", "scatter.value"], partial(_scatter, False)),
    "_foreach_copy": _copy_each,
    "arange.default": lambda plan, output, end, **layout: plan.copy(output, torch.arange(end)),
    "cat": _cat,
    "gather": _gather,
    "index_add": _index_add,
    "index_select": _index_select,
    "new_full": lambda plan, output, like, size, value, **layout: _fill(plan, output, value),
    "scatter_add": partial(_scatter, True),
    "select_backward": partial(_view_backward, torch.select),
    "slice_backward": partial(_view_backward, torch.ops.aten.slice),
    "stack": lambda plan, output, parts, dim=0: _copy_each(plan, output.unbind(dim), parts),
}
