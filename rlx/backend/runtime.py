"""How a run's torch functions are executed, and what they share: the seeds, the networks and the schedules."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Literal, Protocol

import torch
from torch import Tensor

from rlx.backend.stacked_module import StackedModule
from rlx.backend.turns import SeedAttributes, SeedRandomness, unchecked_distributions
from rlx.core.state import Stateful

log = logging.getLogger(__name__)

Execution = Literal["eager", "traced", "compiled"]

_MOST_RETRACES = 4


class Owner(Protocol):
    @property
    def schedule_step(self) -> int: ...


class Traces(Protocol):
    def stale(self) -> str | None: ...
    def forget(self) -> None: ...


class Runtime(Stateful):
    """With `is_users`, the algorithm or the network is a user's own, and nothing is assumed of it.

    Machine code rounds in its own way, so the step at which a run falls back to eager torch is part of its state.
    """

    saved = ("_retraces", "_eager_cause", "randomness", "attributes")

    def __init__(
        self, owner: Owner, seeds: Sequence[int], device: torch.device, execution: Execution, *, is_users: bool
    ) -> None:
        self.owner, self.seeds, self.device, self.is_users = owner, seeds, device, is_users
        self.compiles = execution == "compiled"
        # Without a graph, a GPU gains nothing from a trace.
        self.is_eager = execution == "eager" or not (device.type == "cpu" or (device.type == "cuda" and self.compiles))
        self.stacks: list[StackedModule] = []
        self.functions: list[Traces] = []  # Those that training depends on.
        self.randomness = [SeedRandomness(seed, device) for seed in seeds if is_users]
        self.attributes = SeedAttributes(owner, len(seeds))
        self._schedules: list[tuple[Callable[[int], float], Tensor]] = []
        self._scheduled_at: int | None = None
        self._retraces = 0
        self._eager_cause: str | None = None

    def scheduled(self, schedule: Callable[[int], float]) -> Tensor:
        self._schedules.append((schedule, value := torch.tensor(float(schedule(0)), device=self.device)))
        self._scheduled_at = None
        return value

    def follow_schedules(self) -> None:
        if self._schedules and (step := self.owner.schedule_step) != self._scheduled_at:
            self._scheduled_at = step
            for schedule, value in self._schedules:
                value.fill_(schedule(step))

    @contextmanager
    def turn(self, seed_index: int, *, trains: bool) -> Iterator[None]:
        """For Python code that runs for one seed. Evaluation brings its own random states."""
        with ExitStack() as exits:
            if self.is_users:
                exits.enter_context(unchecked_distributions())
                exits.enter_context(self.attributes.of_seed(seed_index))
                if trains:
                    exits.enter_context(self.randomness[seed_index].drawn_from())
            yield

    def settle(self, seed_index: int) -> None:
        for stack in self.stacks:
            stack.settle(seed_index)

    def give_up(self, cause: str) -> None:
        """One function that is not pure may change what the others read, so all run eagerly."""
        if not self.is_eager:
            log.warning(f"Running in eager torch, which is slower, because {cause}.")
        self.is_eager, self._eager_cause = True, cause
        for function in self.functions:
            function.forget()

    def retrace_if_stale(self) -> None:
        if changed := next(filter(None, (function.stale() for function in self.functions)), None):
            self._retraces += 1
            for function in self.functions:
                function.forget()
            if self._retraces > _MOST_RETRACES:
                self.give_up(f"{changed} keeps changing")

    def get_state(self) -> object:
        self.retrace_if_stale()  # A resumed run has no traces, and would miss this change.
        return super().get_state()

    def restored(self) -> None:
        self._scheduled_at = None
        if self._eager_cause:
            self.give_up(self._eager_cause)
