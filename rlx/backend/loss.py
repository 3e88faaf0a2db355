"""What a loss function is given, and what it returns."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Never

from torch import Tensor

from rlx.core.errors import UsageError


class Networks(SimpleNamespace):
    """One seed's modules, by the names that they were added under."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"There is no network {name} here, only {', '.join(vars(self))}")


def no_such_field(batch: Any, name: str) -> Never:
    raise AttributeError(f"A batch has no {name}, only {', '.join(batch._fields)}")


class Loss:
    """`value` has a loss for each row, or is one number. Its mean is descended, and the mean of each metric logged.

    `priority` is what prioritized replay goes by, for each row.
    """

    def __init__(self, value: Tensor, *, priority: Tensor | None = None, **metrics: Tensor | float) -> None:
        self.value, self.priority, self.metrics = value, priority, metrics
        self.shares: Tensor | None = None  # Each row's weight in those means, where they are not all equal.

    @staticmethod
    def of(result: Any, function: Callable[..., Any]) -> Loss:
        """A loss function may return a bare tensor."""
        loss = Loss(result) if isinstance(result, Tensor) else result
        if not isinstance(loss, Loss) or not isinstance(loss.value, Tensor):
            raise UsageError(f"{name_of(function)} must return a tensor or a Loss of one, not {type(result).__name__}.")
        return loss

    def refuse_square(self, rows: int, name: str) -> None:
        if rows > 1 and self.value.shape == (rows, rows):
            raise UsageError(
                f"{name} is shaped ({rows}, {rows}), as when a column ({rows}, 1) meets a vector ({rows},). "
                "Take the column's [:, 0] or, if this is meant, the mean over the second axis."
            )


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "").lstrip("_") or name_of(getattr(function, "func", type(function)))
