"""What callbacks log. It waits until the step is over, so that a tag has one value for a step: the last."""

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.run.logs.metrics import MetricsLog


class CustomMetrics:
    def __init__(self, log: MetricsLog) -> None:
        self._log = log
        self.reserved = {"eval/return"}  # The tags that rlx has logged itself.
        self._waiting: dict[str, Array] = {}
        self._written_at: dict[str, Array] = {}  # The step of each seed's last value.

    def add(self, tag: str, values: Array) -> None:
        if tag in self.reserved:
            raise UsageError(f"rlx logs {tag} itself. Choose another tag")
        self._waiting[tag] = _over(values, self._waiting.get(tag))

    def latest(self) -> dict[str, Array]:
        logged = self._log.latest
        return {tag: _over(values, logged.get(tag)) for tag, values in (logged | self._waiting).items()}

    def flush(self, step: int, included: Array) -> None:
        while self._waiting:
            values = self._waiting.pop(tag := next(iter(self._waiting)))
            written_at = self._written_at.setdefault(tag, np.full(len(values), -1))
            is_new = included & np.isfinite(values) & (written_at < step)
            written_at[is_new] = step
            self._log.add(step, {tag: values}, is_new)


def _over(values: Array, earlier: Array | None) -> Array:
    return np.where(np.isnan(values), np.nan if earlier is None else earlier, values)
