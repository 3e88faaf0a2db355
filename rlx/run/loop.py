"""The training loop. It owns time: it lets the algorithm iterate, then logs, evaluates and saves when due."""

import logging
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rlx.core.errors import Halted
from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.core.worker import WORKERS_PAUSED
from rlx.evaluation.episodes import NO_GAP
from rlx.run.build import Parts
from rlx.run.callback import Event, Run
from rlx.run.callbacks import CallbackFailed, Callbacks
from rlx.run.interrupts import Interrupted, Interrupts
from rlx.run.logs.custom import CustomMetrics
from rlx.run.logs.metrics import MetricsLog
from rlx.run.logs.overview import Overview
from rlx.run.logs.progress import Progress, Status
from rlx.run.logs.values import write_values
from rlx.run.process_state import ProcessState
from rlx.run.seed_status import SeedStatus
from rlx.run.storage.checkpoints import Checkpoints
from rlx.run.storage.folder import MOST_SEED_FOLDERS, RunFolder

log = logging.getLogger(__name__)


class Loop(Stateful):
    saved = ("algorithm", "_process", "_status", "_metrics", "_done_at", "_episodes", "_seconds", "_callbacks")

    def __init__(
        self,
        parts: Parts,
        callbacks: Callbacks,
        folder: RunFolder,
        working_directory: Path,
        process: ProcessState,
        progress: Progress,
        interrupts: Interrupts,
    ) -> None:
        self.algorithm = parts.algorithm
        self._config = config = parts.config
        self._evaluator = parts.evaluator
        self._folder = folder
        self._progress = progress
        self._interrupts = interrupts
        self._process = process
        self._checkpoints = Checkpoints(folder.path)
        self._status = SeedStatus(folder, config.seed_list, self.algorithm, config.stop_at_return)
        self._metrics = MetricsLog(folder, config)
        self._custom, self._callbacks = CustomMetrics(self._metrics), callbacks
        callbacks.run = Run(config, self.algorithm, folder, working_directory, self._status, self._custom)
        self._overview = Overview(folder, config)
        self._done_at = {"log": 0, "eval": 0, "checkpoint": 0}  # The step at which each was last done.
        periods = (getattr(config, task).every for task in self._done_at)
        self._periods = [period for period in periods if period not in (0, "auto")]
        self._episodes = np.zeros(config.seeds, np.int64)
        self._seconds = 0.0
        self._has_said_no_gap = False

    def set_state(self, stored: Any) -> None:
        super().set_state({"_callbacks": {}} | stored)  # An earlier release had none.

    def load_checkpoint(self) -> None:
        self._checkpoints.load(self)

    def open(self) -> None:
        self._metrics.open(self.algorithm.steps)
        self._publish(self._summaries("running"))

    def run(self) -> list[dict[str, Any]]:
        """Train to the end of the budget, or to an interrupt. Returns each seed's summary."""
        self._clock = self._rate_clock = time.perf_counter()
        self._rate_work = self._work()
        try:
            self._call_back("start", {})
            self._train()
            if self._callbacks.listens_to("end"):
                self._save("running")  # So that the last policies are on disk for it.
                self._call_back("end", {})
        except CallbackFailed:
            self._save("running")
            raise
        except Interrupted:
            log.info(f"Interrupted at step {self.algorithm.steps:,}.")
            return self._save("interrupted")
        except Halted as error:
            self._save("interrupted")
            raise Halted(f"{error} Every finished game is saved; go on with rlx resume.") from error
        return self._save("finished")

    def record_error(self, cause: str) -> list[dict[str, Any]]:
        """An error leaves the state half changed, so the run resumes from its last checkpoint."""
        self._tick()
        if self.algorithm.collector and self.algorithm.collector.is_in_step:  # The weights are whole, at least.
            with suppress(OSError), WORKERS_PAUSED:
                self._checkpoints.note_if_none_yet()
                self._status.keep("last", self._status.active, self.algorithm.steps)
                self._status.write_policies()
        stopped = {"status": "failed", "failure": f"at step {self.algorithm.steps:,}: {cause}", "can_resume": True}
        summaries = [own | stopped if own["status"] == "running" else own for own in self._summaries("running")]
        with suppress(OSError):  # The error may be a full disk.
            self._publish(summaries)
        return summaries

    def _train(self) -> None:
        algorithm, active = self.algorithm, self._status.active
        while True:
            # What is due comes first, so that a run resumed at this step still does it.
            is_last = self._fraction_done() >= 1
            if self._is_due("log", is_last):
                self._log()
            if self._is_due("eval", is_last):
                self._evaluate(active)
            if is_last:
                return
            if self._ends_early() or self._retire_seeds_that_are_done():
                continue
            self._custom.flush(algorithm.steps, active)
            if self._is_due("checkpoint"):
                self._save("running")
            if self._overview.is_due():
                self._overview.update(self._summaries("running"))
            if self._progress.is_due():
                self._show_progress()
            self._interrupts.check()

            algorithm.iterate(self._next_stop())
            np.copyto(self._episodes, algorithm.episodes(), where=active)
            np.copyto(self._status.work, algorithm.work_done(), where=active)
            for seed_index, cause in algorithm.faults().items():
                self._fail(seed_index, cause)

    def _fraction_done(self) -> float:
        config, active = self._config, self._status.active
        if not active.any() or self.algorithm.has_converged or self._ends_early():
            return 1.0
        by_steps = self.algorithm.steps / config.steps if config.steps else 0.0
        by_episodes = self._episodes[active].min() / config.episodes if config.episodes else 0.0
        by_time = self._tick() / (60 * config.minutes) if config.minutes and self.algorithm.steps else 0.0
        return max(by_steps, by_episodes, by_time)

    def _ends_early(self) -> bool:
        stopping = self._callbacks.stopping()
        return self._status.all_reached or (stopping is not None and bool(stopping[self._status.active].all()))

    def _next_stop(self) -> int:
        steps, stop = self.algorithm.steps, self._config.budget or sys.maxsize
        for period in self._periods:
            stop = min(stop, (steps // period + 1) * period)
        return stop

    def _work(self) -> float:
        return float(np.mean(self.algorithm.work_done()))

    def _is_due(self, task: str, is_last: bool = False) -> bool:
        period, steps, done_at = getattr(self._config, task).every, self.algorithm.steps, self._done_at[task]
        if period == "auto":
            return self._checkpoints.is_worth_saving()
        return steps > done_at if is_last else period > 0 and steps // period > done_at // period

    def _log(self) -> None:
        steps, work, now = self.algorithm.steps, self._work(), time.perf_counter()
        rate = (work - self._rate_work) / (now - self._rate_clock)
        self._rate_work, self._rate_clock = work, now
        timings = {"perf/steps_per_second": rate, "perf/seconds": self._tick()}
        logged = self._metrics.add(steps, {**self.algorithm.report(), **timings}, self._status.active)
        self._done_at["log"] = steps
        self._call_back("log", logged)

    def _call_back(self, event: Event, logged: dict[str, Array]) -> None:
        self._custom.reserved.update(logged)
        if self._callbacks.listens_to(event) and (logged or event in ("start", "end")):
            start = time.perf_counter()
            self._callbacks.call(event, logged)
            self._rate_clock += time.perf_counter() - start

    def _evaluate(self, chosen: Array) -> None:
        logged = self._score(chosen) if chosen.any() else {}
        if not (self._status.active & ~chosen).any():
            self._done_at["eval"] = self.algorithm.steps
        self._call_back("evaluation", logged)

    def _score(self, chosen: Array) -> dict[str, Array]:
        steps, start = self.algorithm.steps, time.perf_counter()
        try:
            metrics = self.algorithm.evaluate(self._evaluator, self._config.seed_list, chosen, self._interrupts.check)
        except Interrupted, Halted:
            raise
        except Exception, SystemExit:
            self._save("running")  # Evaluation changes nothing, so the state is whole.
            raise
        is_broken = ~np.isfinite(metrics["eval/return"] + metrics.get("value/predicted", 0))
        has_no_gap = np.isnan(metrics.get("value/realised", 0)) & chosen & ~is_broken
        if has_no_gap.any() and not self._has_said_no_gap:
            self._has_said_no_gap = True
            log.warning(NO_GAP)
        metrics |= self.algorithm.assess()
        self._rate_clock += time.perf_counter() - start
        for seed_index in np.flatnonzero(chosen & is_broken).tolist():
            self._fail(seed_index, "evaluation met a non-finite observation, reward or value")
        chosen = chosen & self._status.active
        logged = self._metrics.add(steps, metrics, chosen)
        self._status.score(metrics["eval/return"], chosen, steps, self._tick())
        shown = metrics["eval/return"][chosen][:MOST_SEED_FOLDERS]
        log.info(f"Step {steps:,}: eval/return " + " ".join(f"{x:.4g}" for x in shown))
        return logged

    def _retire_seeds_that_are_done(self) -> bool:
        """At different steps, seeds use up an episode budget or are told to stop. Each has its own last evaluation."""
        done = self._callbacks.stopping()
        if self._config.episodes is not None and self._config.unit != "episodes":
            done = (self._episodes >= self._config.episodes) | (False if done is None else done)
        if done is None or not (done := done & self._status.active).any():
            return False
        if self._done_at["eval"] < self.algorithm.steps:
            self._evaluate(done)
        self._custom.flush(self.algorithm.steps, self._status.active)
        for seed_index in np.flatnonzero(done).tolist():
            self._retire(seed_index)
        return True

    def _fail(self, seed_index: int, cause: str) -> None:
        if self._status.active[seed_index]:
            self._status.failures[seed_index] = failure = f"at step {self.algorithm.steps:,}: {cause}"
            log.warning(f"Seed {self._config.seed + seed_index} failed {failure}.")
            self._retire(seed_index)

    def _retire(self, seed_index: int) -> None:
        self._status.active[seed_index] = False
        self.algorithm.retire(seed_index)

    def _save(self, status: str) -> list[dict[str, Any]]:
        steps = self._done_at["checkpoint"] = self.algorithm.steps
        self._tick()
        self._custom.flush(steps, self._status.active)
        self._status.keep("last", self._status.active, steps)
        if status == "finished" and (table := self.algorithm.value_table()):
            write_values(table, self._evaluator.task, self._config.seed_list, self._folder, self._metrics, steps)
        self._metrics.settle()
        self._checkpoints.save(self, steps, is_final=status == "finished")
        self._status.write_policies()
        if status != "running":
            self._status.write_files(self.algorithm.files)
        self._publish(summaries := self._summaries(status))
        return summaries

    def _publish(self, summaries: list[dict[str, Any]]) -> None:
        self._folder.write_summaries(summaries)
        if self._overview.is_due() or all(summary["status"] != "running" for summary in summaries):
            self._overview.update(summaries)

    def _summaries(self, status: str) -> list[dict[str, Any]]:
        status_of, latest = self._status, self._metrics.latest_by_seed()
        return [
            {
                "seed": seed,
                "status": "failed" if failure else status if status_of.active[seed_index] else "finished",
                "failure": failure,
                "steps": int(status_of.work[seed_index]),
                "episodes": int(self._episodes[seed_index]),
                "seconds": round(self._seconds, 3),
                "best_return": best if np.isfinite(best := float(status_of.best_return[seed_index])) else None,
                "best_step": int(status_of.steps["best"][seed_index]),
                "reached": status_of.reached_by(seed_index),
                "stopped": self._callbacks.run.stops[seed_index],
                "latest": latest[seed_index],
            }
            for seed_index, (seed, failure) in enumerate(zip(self._config.seed_list, status_of.failures, strict=True))
        ]

    def _show_progress(self) -> None:
        returns = self._metrics.latest.get("train/return")
        latest_return = None if returns is None else float(np.nanmean(returns))
        total = int(self._status.work.sum())
        steps, stage = self.algorithm.steps, self.algorithm.stage()
        self._progress.show(Status(self._fraction_done(), steps, total, latest_return, stage))

    def _tick(self) -> float:
        """Seconds spent on the run, summed over its resumes."""
        now = time.perf_counter()
        self._seconds += now - self._clock
        self._clock = now
        return self._seconds
