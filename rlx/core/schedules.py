"""Values that change with the step count. Each has its own horizon, so a longer run just continues it."""

from typing import Literal, Self

from pydantic import BaseModel, model_validator

from rlx.core.types import Fraction, Natural


class Schedule(BaseModel, extra="forbid", frozen=True):
    """Goes from `start` to `end` over `steps` environment steps, and stays there."""

    start: Fraction
    end: Fraction
    steps: Natural
    decay: Literal["linear", "multiplicative"] = "linear"

    @model_validator(mode="after")
    def _check_ratio(self) -> Self:
        if self.decay == "multiplicative" and 0 in (self.start, self.end):
            raise ValueError("a multiplicative decay needs `start` and `end` above 0")
        return self

    def __call__(self, step: int) -> float:
        if step >= self.steps:
            return self.end
        progress = step / self.steps
        if self.decay == "linear":
            return self.start + progress * (self.end - self.start)
        return self.start * (self.end / self.start) ** progress
