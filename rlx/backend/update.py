"""A loss and its optimiser: one gradient step for every seed, with the means of what the loss reports."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlx.backend.adam import Adam, StackedAdam
from rlx.backend.loss import Loss, Networks, name_of
from rlx.backend.runtime import Runtime
from rlx.backend.stacked_module import StackedModule
from rlx.backend.stacking import stacked_zeros
from rlx.backend.traced_function import TracedFunction
from rlx.core.errors import UsageError
from rlx.core.state import Stateful
from rlx.core.types import Array

_MOST_METRICS = 32


class Target(NamedTuple):
    """A copy that follows its source: by `tau` after each step of `after`, or wholly after `every` of them."""

    copy: StackedModule
    source: StackedModule
    tau: float | None
    every: int | None
    after: StackedModule


class Update(Stateful):
    """Call it with the loss's inputs. It steps on every `every`-th call, and returns the loss's priorities."""

    saved = ("optimiser", "_calls", "_metrics", "_sums")

    def __init__(
        self,
        loss: Callable[..., Any],
        runtime: Runtime,
        networks: list[Networks],
        stacks: dict[str, StackedModule],
        names: dict[str, list[str]],
        targets: list[Target],
        settings: Adam,
        every: int,
    ) -> None:
        self.name, self.lr, self.optimiser = name_of(loss), settings.lr, StackedAdam(stacks, names, settings)
        self._loss, self._runtime, self._networks, self._stacks = loss, runtime, networks, stacks
        self._all_targets, self._schedule, self._every = targets, settings.schedule, every
        self._calls = 0
        self._lr_cause: tuple[float, int] | None = None
        self._metrics = ["loss"]
        # For each metric, a sum and its weight. They stay on the device until they are reported.
        self._sums = stacked_zeros(len(networks), [_MOST_METRICS, 2], torch.float32, runtime.device)
        self._step = TracedFunction(self._differentiate_and_step, runtime, self.name, [loss])
        self._accumulate = TracedFunction(self._add_gradient, runtime, self.name, [loss])
        self._step_on_total = TracedFunction(self._descend_total, runtime, self.name, [])

    @property
    def scheduled_lr(self) -> float:
        return self.lr * self._schedule(self._runtime.owner.schedule_step) if self._schedule else self.lr

    def __call__(self, *inputs: Any) -> Array | None:
        if not self._is_due():
            return None
        priorities = self._step(*inputs)
        self._finish_targets()
        return priorities

    def on_pieces(self, pieces: Iterable[Sequence[Any]]) -> None:
        """One step, on the summed gradient of a batch that comes as several calls' inputs."""
        if self._is_due():
            self._sum_gradients(pieces)
            self._step_on_total()
            self._finish_targets()

    def gradient(self, pieces: Iterable[Sequence[Any]]) -> Array:
        """That sum, shaped [seeds, weights]. Nothing is learned."""
        totals = self._sum_gradients(pieces, trains=False).values()
        gradient = torch.cat(list(totals), dim=1).numpy(force=True).astype(float)
        for total in totals:
            total.zero_()
        return gradient

    def _sum_gradients(self, pieces: Iterable[Sequence[Any]], *, trains: bool = True) -> dict[str, Tensor]:
        totals = self.optimiser.totals  # They are made on first use, which must not be inside a trace.
        for inputs in pieces:
            self._accumulate(trains, *inputs)
        return totals

    def _is_due(self) -> bool:
        self._calls += 1
        if (cause := (self.lr, self._runtime.owner.schedule_step)) != self._lr_cause:
            self._lr_cause = cause
            self.optimiser.set_lr(self.scheduled_lr)
        return self._calls % self._every == 0

    @cached_property
    def _targets(self) -> list[Target]:
        """Those that follow its steps. They may be added after it."""
        return [x for x in self._all_targets if x.after in self._stacks.values() and (x.tau or x.every)]

    def _finish_targets(self) -> None:
        for copy, source, tau, every, _ in self._targets:
            if every and self._calls // self._every % every == 0:
                copy.copy_from(source)
            elif tau and self._runtime.is_eager:  # A traced function changes no attribute.
                copy.copy_attributes(source)

    def _differentiate_and_step(self, seed_index: int, *inputs: Any) -> Tensor | None:
        loss, gradients = self._differentiate(seed_index, inputs, trains=True)
        self._descend(seed_index, gradients)
        return loss.priority

    def _add_gradient(self, seed_index: int, trains: bool, *inputs: Any) -> None:
        _, gradients = self._differentiate(seed_index, inputs, trains=trains)
        for total, gradient in zip(self.optimiser.pieces(self.optimiser.totals, seed_index), gradients, strict=True):
            if gradient is not None:
                total.add_(gradient)

    def _descend_total(self, seed_index: int) -> None:
        self._descend(seed_index, self.optimiser.pieces(self.optimiser.totals, seed_index))
        for total in self.optimiser.totals.values():
            total[seed_index].zero_()

    def _differentiate(self, seed_index: int, inputs: Any, *, trains: bool) -> tuple[Loss, list[Tensor | None]]:
        modules = [stack.modules[seed_index] for stack in self._stacks.values() if trains and stack.is_users]
        parameters = self.optimiser.parameters(seed_index)
        with torch.enable_grad():
            for module in modules:
                module.train()
            try:
                loss = Loss.of(self._loss(self._networks[seed_index], *inputs), self._loss)
                if any(parameter.grad is not None for parameter in parameters):
                    raise UsageError(
                        f"{self.name} calls backward(). Only return the loss: rlx differentiates and steps."
                    )
                mean = _mean(loss.value, loss.shares)
                learning = [parameter for parameter in parameters if parameter.requires_grad]
                found = torch.autograd.grad(mean, learning, allow_unused=True) if mean.requires_grad else [None]
            finally:
                for module in modules:
                    module.eval()
        if all(gradient is None for gradient in found):
            raise UsageError(
                f"{self.name} does not depend on the weights of {' or '.join(self._stacks)}, so it would teach "
                "nothing. Look for a detach() or a no_grad(), and check `trains`."
            )
        if trains:
            self._note(seed_index, loss, mean.detach())
        remaining = iter(found)
        return loss, [next(remaining) if parameter.requires_grad else None for parameter in parameters]

    def _descend(self, seed_index: int, gradients: Sequence[Tensor | None]) -> None:
        self._runtime.settle(seed_index)
        self.optimiser.step(seed_index, gradients)
        for copy, source, tau, *_ in self._targets:
            if tau:
                copy.move_toward(source, tau, seed_index)

    def _note(self, seed_index: int, loss: Loss, mean: Tensor) -> None:
        weight = mean.new_ones(()) if loss.shares is None else loss.shares.sum()
        for name, value in {"loss": None, **loss.metrics}.items():
            if name not in self._metrics:
                if len(self._metrics) == _MOST_METRICS:
                    raise UsageError(f"{self.name} reports over {_MOST_METRICS - 1} metrics.")
                self._metrics.append(name)
            if value is not None:
                value = value.detach().float() if isinstance(value, Tensor) else mean.new_full((), value)
                value = value * weight if value.ndim == 0 else _mean(value, loss.shares)
            self._sums[seed_index, self._metrics.index(name)].add_(
                torch.stack([mean if value is None else value, weight])
            )

    def report(self) -> dict[str, Array]:
        """Each metric's mean since the last report."""
        sums, weights = self._sums.numpy(force=True).astype(float).T
        self._sums.zero_()
        return dict(zip(self._metrics, sums / np.where(weights > 0, weights, np.nan), strict=False))

    def faults(self) -> dict[int, str]:
        return diverged(self._sums.numpy(force=True)[:, 0, 0])


def diverged(losses: Array) -> dict[int, str]:
    """The faults of the seeds, which lie on the first axis, whose losses are not all finite."""
    finite = np.isfinite(losses)
    if finite.all():
        return {}
    seed_indices = np.flatnonzero(~finite.reshape(len(finite), -1).all(axis=1)).tolist()
    return dict.fromkeys(seed_indices, "the loss is not finite; try a lower algo.lr or reward.scale")


def _mean(values: Tensor, shares: Tensor | None) -> Tensor:
    if shares is None:
        return values.mean() if values.ndim else values
    if values.shape != shares.shape:
        raise UsageError(
            f"The rows of this batch differ in weight, so its loss and metrics need one number for each: "
            f"shape {tuple(shares.shape)}, not {tuple(values.shape)}."
        )
    return (values * shares).sum()
