"""Values that change with the step count. Each has its own horizon, which is fixed when a run starts."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, model_validator

from rlx.core.types import Array, Fraction, Natural


class Schedule(BaseModel, extra="forbid", frozen=True):
    """Goes from `start` to `end` over `steps` environment steps, and stays there. A number is a constant."""

    start: Fraction
    end: Fraction
    steps: Natural
    decay: Literal["linear", "multiplicative"] = "linear"

    @model_validator(mode="before")
    @classmethod
    def _from_constant(cls, given: Any) -> Any:
        return {"start": given, "end": given, "steps": 0} if isinstance(given, int | float) else given

    @model_validator(mode="after")
    def _check_ratio(self) -> Self:
        if self.decay == "multiplicative" and 0 in (self.start, self.end):
            raise ValueError("a multiplicative decay needs `start` and `end` above 0")
        return self

    @property
    def numbers(self) -> tuple[float, float, int, bool]:
        return float(self.start), float(self.end), self.steps, self.decay == "linear"

    def __call__(self, step: int) -> float:
        return scheduled(self.numbers, step)

    def at_each(self, steps: Array) -> Array:
        distinct, places = np.unique(steps.clip(max=self.steps if self.start != self.end else 0), return_inverse=True)
        return np.array([self(step) for step in distinct.tolist()])[places]


def scheduled(numbers: tuple[float, float, int, bool], step: int) -> float:
    """A plain function, so that compiled loops can use it too."""
    start, end, steps, is_linear = numbers
    if step >= steps:
        return end
    return start + step / steps * (end - start) if is_linear else start * (end / start) ** (step / steps)
