"""What a user's callback is given, and when it is called."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rlx.algorithms.base import Algorithm
from rlx.config.schema import Config
from rlx.core.errors import UsageError
from rlx.core.state import snapshot
from rlx.core.types import Array, Count, NonNegative
from rlx.run.logs.custom import CustomMetrics
from rlx.run.policy import Policy, build_policy
from rlx.run.seed_status import SeedStatus
from rlx.run.storage.folder import RunFolder

Event = Literal["start", "log", "evaluation", "end"]


class Callback:
    """Override any of these. A plain function of the run serves too, and is called at all four."""

    def on_start(self, run: Run) -> None:
        """Before training, and again at each resume."""

    def on_log(self, run: Run) -> None:
        """After each row of training metrics."""

    def on_evaluation(self, run: Run) -> None:
        """After each evaluation."""

    def on_end(self, run: Run) -> None:
        """Once the run has had its last evaluation, and its policies are on disk."""


class Run:
    """A run in progress. Each array has one entry for each of `seeds`, and NaN where a seed has no value."""

    def __init__(
        self,
        config: Config,
        algorithm: Algorithm,
        folder: RunFolder,
        working_directory: Path,
        status: SeedStatus,
        log: CustomMetrics,
    ) -> None:
        self.config, self.algorithm, self.path, self.seeds = config, algorithm, folder.path, config.seed_list
        self.event: Event = "start"
        self.metrics: dict[str, Array] = {}  # What this event has just logged.
        self.stops: list[str | None] = [None] * config.seeds  # Why each seed has been told to stop.
        self._working_directory, self._status, self._log = working_directory, status, log

    @property
    def step(self) -> int:
        return self.algorithm.steps

    @property
    def active(self) -> Array:
        """Which seeds still train."""
        return self._status.active.copy()

    @property
    def latest(self) -> dict[str, Array]:
        """The last value of each tag so far."""
        return self._log.latest()

    def log(self, tag: str, value: Any) -> None:
        """`value` is one number for all seeds, one for each, or a dict by seed."""
        if not (isinstance(tag, str) and tag.isprintable() and re.fullmatch(r'[^,"]*\w[^,"]*', tag)):
            raise UsageError(f'run.log takes a tag with no comma or quote, such as "my/score", not {tag!r}')
        if isinstance(value, Mapping) and value.keys() <= set(self.seeds):
            value = [value.get(seed, np.nan) for seed in self.seeds]
        self._log.add(tag, self._by_seed(f"run.log({tag!r}, …)", value, float))

    def stop(self, reason: str = "a callback asked for it", *, where: Any = True) -> None:
        """Finish with an evaluation and a checkpoint. `where` has a bool for each seed, to stop only some."""
        if not isinstance(reason, str):
            raise UsageError("run.stop takes a reason. To stop some seeds, write run.stop(where=…)")
        chosen = self._by_seed("run.stop(where=…)", where, bool) & self._status.active
        for seed_index in np.flatnonzero(chosen).tolist():
            self.stops[seed_index] = self.stops[seed_index] or f"at step {self.step:,}: {reason}"

    def policy(self, seed: int | None = None) -> Policy:
        """A copy of a seed's policy as it is now, which further training leaves alone. By default, the first's."""
        if (seed := self.seeds[0] if seed is None else seed) not in self.seeds:
            raise UsageError(f"run.policy takes a seed from {self.seeds[0]} to {self.seeds[-1]}, not {seed}")
        stored = self._status.current_policy(self.seeds.index(seed))
        return build_policy(self.config, self._working_directory, stored, cores=int(self.config.threads))

    def save_policy(self, name: str) -> None:
        """Write each seed's policy as it is now, for `rlx eval RUN checkpoint=NAME` and the like."""
        if name in ("last", "best") or not re.fullmatch(r"[\w.-]+", str(name)):
            raise UsageError(f'run.save_policy takes a name of your own, such as "step_1000", not {name!r}')
        self._status.write_current_policies(str(name))

    def _by_seed(self, call: str, value: Any, dtype: type) -> Array:
        try:
            array = np.asarray(snapshot(value))
            if array.dtype.kind in ("b" if dtype is bool else "biuf"):
                return np.broadcast_to(array.astype(dtype), len(self.seeds))
        except ValueError:
            pass
        kind, shown = "bool" if dtype is bool else "number", " ".join(repr(value).split())[:60]
        raise UsageError(f"{call} takes one {kind}, or one for each of the {len(self.seeds)} seed(s), not {shown}")


class StopWithoutImprovement(Callback):
    """Stops each seed after `patience` evaluations in a row that do not beat its best by over `min_delta`."""

    def __init__(self, patience: Count = 5, min_delta: NonNegative = 0.0, tag: str = "eval/return") -> None:
        self.patience, self.min_delta, self.tag = patience, min_delta, tag
        self.best: Any = -np.inf
        self.waited: Any = 0

    def on_evaluation(self, run: Run) -> None:
        if (values := run.latest.get(self.tag)) is None:
            raise UsageError(f"the run has logged no tag={self.tag}, but {', '.join(run.latest)}")
        is_evaluated = np.isfinite(run.metrics["eval/return"])
        has_improved = is_evaluated & (values > self.best + self.min_delta)
        self.best = np.where(has_improved, values, self.best)
        self.waited = np.where(has_improved, 0, self.waited + is_evaluated)
        reason = f"{self.tag} has not improved in {self.patience} evaluation(s)"
        run.stop(reason, where=self.waited >= self.patience)
