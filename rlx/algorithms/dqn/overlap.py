"""Prepares batches and steps the environments on a second thread, while the first one learns."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from rlx.algorithms.base import Setup
from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.core.worker import BackgroundWorker
from rlx.envs.collector import Collector, Step
from rlx.replay.buffer import Batch, Replay
from rlx.replay.uniform import NoReplay


def is_overlapped(setup: Setup, overlap: bool | Literal["auto"], target: str) -> bool:
    can_overlap = target == "periodic" and setup.replay.target is not NoReplay
    if overlap is True and setup.trains and not can_overlap:
        raise UsageError(
            f"algo.overlap=true prepares batches ahead, which has no meaning with algo.target={target} and "
            f"replay={setup.replay.name}. It needs algo.target=periodic and a replay; or set algo.overlap=false."
        )
    return can_overlap if overlap == "auto" else overlap


class Overlap:
    """The replay changes only once both threads are done, so that timing decides nothing."""

    def __init__(self, replay: Replay, collector: Collector, *, threaded: bool) -> None:
        self._replay, self._collector = replay, collector
        self._worker = BackgroundWorker(threaded=threaded)

    def iterate(
        self,
        rounds: Iterable[tuple[list[int], bool]],
        *,
        act: Callable[[], Array],
        evaluate: Callable[[Array], Any],
        learn: Callable[[Batch, Any], Array | None],
        end_round: Callable[[list[int], bool], None],
    ) -> Step:
        """The worker samples, evaluates the next observations, and takes the step that is returned to be stored."""
        worker, replay = self._worker, self._replay

        def prepare(step: int) -> tuple[Array, Batch, Any]:
            batch = replay.sample([step])
            return replay.sampled, batch, evaluate(batch.next_observation)

        stepping, refreshed = None, []
        for due, syncs in rounds:
            preparing = [worker.start(prepare, step) for step in due if len(replay)]
            stepping = stepping or worker.start(self._collector.step, act())
            for prepared in preparing:
                slots, batch, next_estimates = prepared.result()
                if (priorities := learn(batch, next_estimates)) is not None:
                    refreshed.append((slots, priorities))
            end_round(due, syncs)
        assert stepping
        step = stepping.result()
        for slots, priorities in refreshed:
            replay.reprioritize(slots, priorities)
        return step

    def close(self) -> None:
        self._worker.close()
