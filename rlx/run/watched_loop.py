"""A training loop that asks, after each evaluation, whether the run is worth going on with."""

import signal
from collections.abc import Callable
from typing import Any

import numpy as np

from rlx.core.types import Array
from rlx.run.loop import Loop

# Takes the evaluation's number, from 1, and the mean return over seeds. True stops the run, as an interrupt does.
Watcher = Callable[[int, float], bool]


class WatchedLoop(Loop):
    def __init__(self, watcher: Watcher, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._watcher = watcher

    def _evaluate(self, chosen: Array) -> None:
        super()._evaluate(chosen)
        every, returns = self._config.eval.every, self._metrics.latest.get("eval/return")
        if not (isinstance(every, int) and 0 < every <= self.algorithm.steps) or returns is None:
            return
        if self._watcher(self.algorithm.steps // every, float(np.nanmean(returns))):
            self._interrupts.received = self._interrupts.received or signal.SIGTERM
