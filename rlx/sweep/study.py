"""Optuna's side of a search: what to try next, and what came of each trial. It is stored as it goes."""

import itertools
import math
import os
import random
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState
from pydantic import Field

from rlx.config.schema import Section
from rlx.core.errors import UsageError
from rlx.core.imports import import_named
from rlx.core.types import Count
from rlx.sweep.plan import MAX_JOBS
from rlx.sweep.space import Space

STUDY_FILE = "study.jsonl"

optuna.logging.set_verbosity(optuna.logging.WARNING)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


class SearchSettings(Section):
    """`hydra.sweeper`, but for its `params`."""

    n_trials: Annotated[int, Field(ge=1, le=MAX_JOBS)]
    n_jobs: Count | None
    direction: Literal["maximize", "minimize"]
    storage: str | None
    study_name: str | None
    max_failure_rate: float
    sampler: dict[str, Any]
    pruner: dict[str, Any]


class Study:
    """A trial goes by its folder's number. Optuna's own differs once a trial is run again, or a database is shared."""

    def __init__(self, settings: SearchSettings, space: Space, owner: str, folder: Path | None) -> None:
        """`owner` marks this search's trials. With no folder and no database, nothing is stored."""
        self._settings, self._space, self._owner = settings, space, owner
        self._grid = _shuffled_grid(settings, space) if settings.sampler["_target_"].endswith("GridSampler") else []
        self.size = min(settings.n_trials, len(self._grid) or MAX_JOBS)
        self._worst = -math.inf if settings.direction == "maximize" else math.inf
        parts = {"sampler": self._sampler(0), "pruner": _instantiate("pruner", settings.pruner)}
        name = settings.study_name or owner
        try:
            storage = optuna.storages.get_storage(
                settings.storage or (_journal(folder / STUDY_FILE) if folder else None)
            )
            # `load_if_exists` would add a line to the journal each time.
            if name in optuna.get_all_study_names(storage):
                self._study = optuna.load_study(study_name=name, storage=storage, **parts)
            else:
                self._study = optuna.create_study(
                    storage=storage, study_name=name, direction=settings.direction, **parts
                )
        except Exception as error:  # Each database has errors of its own.
            place = "hydra.sweeper.storage" if settings.storage or not folder else folder / STUDY_FILE
            raise UsageError(f"The study in {place} cannot be opened: {' '.join(str(error).split())}") from error
        if self._study.direction.name.lower() != settings.direction:
            raise UsageError(f"The study {settings.study_name} exists, with the other direction. Choose another name.")

    def trials(self) -> dict[int, FrozenTrial]:
        marked = ((trial.user_attrs.get(self._owner), trial) for trial in self._study.get_trials(deepcopy=False))
        return {number: trial for number, trial in marked if number is not None}

    def has_failed(self, trial: FrozenTrial) -> bool:
        return trial.value == self._worst

    def best(self) -> tuple[int, FrozenTrial] | None:
        scored = [
            (number, trial)
            for number, trial in self.trials().items()
            if trial.state == TrialState.COMPLETE and not self.has_failed(trial)
        ]
        choose = max if self._worst < 0 else min
        return choose(scored, key=lambda entry: entry[1].values[0], default=None)

    def draw(self, number: int, params: dict[str, Any] | None = None) -> None:
        """Start a trial, with these values or with the sampler's."""
        self._study.sampler = self._sampler(number, params)
        self._study.ask(self._space.distributions).set_user_attr(self._owner, number)

    def should_prune(self, number: int, evaluation: int, value: float) -> bool:
        frozen = self.trials()[number]
        trial = optuna.Trial(self._study, frozen._trial_id)
        if evaluation not in frozen.intermediate_values:  # A resumed trial repeats those after its checkpoint.
            trial.report(value, evaluation)
        return trial.should_prune()

    def prune(self, number: int) -> None:
        self._study.tell(self.trials()[number].number, state=TrialState.PRUNED)

    def score(self, number: int, value: float) -> None:
        """NaN is a failure. It scores worst, since a sampler learns nothing from Optuna's own FAIL."""
        self._study.tell(self.trials()[number].number, self._worst if math.isnan(value) else value)

    def _sampler(self, number: int, params: dict[str, Any] | None = None) -> Any:
        """One for each trial, so that a resumed search draws what it would have, and not its first values again."""
        if params or self._grid:
            return optuna.samplers.PartialFixedSampler(params or self._grid[number], optuna.samplers.RandomSampler())
        settings = self._settings.sampler
        if (seed := settings.get("seed")) is not None:
            settings = settings | {"seed": random.Random(f"{seed} {number}").getrandbits(32)}
        return _instantiate("sampler", settings)


def _instantiate(part: str, settings: dict[str, Any]) -> Any:
    arguments = dict(settings)
    target = import_named(f"hydra.sweeper.{part}._target_", arguments.pop("_target_"))
    if target is optuna.samplers.CmaEsSampler:
        raise UsageError("CMA-ES keeps its state as a pickle, and rlx loads none. Use hydra/sweeper/sampler=tpe.")
    try:
        return target(**arguments)
    except (TypeError, ValueError) as error:
        raise UsageError(f"hydra.sweeper.{part} is not allowed: {error}") from error


def _shuffled_grid(settings: SearchSettings, space: Space) -> list[dict[str, Any]]:
    """Optuna's GridSampler goes by its own trial numbers, and raises at the last point outside `optimize`."""
    grid = space.grid()
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    random.Random(str(settings.sampler.get("seed"))).shuffle(points)
    return points


def _journal(file: Path) -> JournalStorage:
    if file.exists():
        os.truncate(file, file.read_bytes().rfind(b"\n") + 1)  # A kill may have cut the last line short.
    lock: Any = _NoLock()
    return JournalStorage(JournalFileBackend(str(file.absolute()), lock))


class _NoLock:
    """The sweep's folder is locked already, and Optuna's own lock would outlive a kill."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass
