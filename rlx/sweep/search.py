"""A search is a sweep whose jobs are drawn one by one, in the light of those before."""

import math
import uuid
from collections import deque
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any, Self

from omegaconf import DictConfig, OmegaConf
from optuna.trial import TrialState

from rlx.config.catalog import Catalog, Primary
from rlx.config.compose import compose, config_errors
from rlx.config.schema import ENDINGS, TRIALS_KEY, Section, as_typed
from rlx.config.validate import check_config, check_options
from rlx.core.errors import UsageError
from rlx.run.changes import apply_changes
from rlx.run.logs.progress import Progress
from rlx.run.storage.folder import RunFolder, as_stored, write_yaml
from rlx.sweep.job import result_of
from rlx.sweep.plan import SearchResult, Sweep, by_key, check_job, number_of
from rlx.sweep.queue import JobQueue
from rlx.sweep.space import Space
from rlx.sweep.study import SearchSettings, Study

RESULTS_FILE = "optimization_results.yaml"


class SearchPlan(Section):
    """All that it takes to draw and compose another trial. It is `search` in sweep.yaml."""

    owner: str
    settings: SearchSettings
    overrides: list[str]
    threads: int = 1  # The most that a trial asks for.
    working_directory: Path
    config_dir: Path | None
    primary: Primary | None

    @classmethod
    def of(cls, overrides: Sequence[str], config: DictConfig, catalog: Catalog) -> Self:
        with config_errors():
            settings: Any = OmegaConf.to_container(config.hydra.sweeper, resolve=True)
        settings.pop("params", None)
        return cls(
            owner=f"rlx-{uuid.uuid4().hex[:12]}",
            settings=check_options(SearchSettings, settings, "hydra.sweeper."),
            overrides=[str(override.input_line) for override in by_key(overrides, config, catalog).values()],
            working_directory=Path.cwd(),
            config_dir=catalog.user_folder and catalog.user_folder.absolute(),
            primary=catalog.primary,
        )

    def catalog(self) -> Catalog:
        return Catalog(self.config_dir, self.primary)

    def at_home(self) -> chdir[Path]:
        """Modules, files and an SQLite database may be named relative to where the search was started."""
        return chdir(self.working_directory if self.working_directory.is_dir() else Path.cwd())

    def ends(self) -> list[list[str]]:
        """A search has no list of jobs to check, so it has the two at the ends of all its ranges checked."""
        space = Space(self.overrides)
        return [space.job(params)[0] for params in space.ends()]

    def check_study(self) -> None:
        Study(self.settings, Space(self.overrides), self.owner, None)

    def change(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Take what `rlx resume` was given, for the trials to come. Returns the part that is for runs."""
        for key in changes.keys() & ENDINGS:
            raise UsageError(
                f"{key} cannot change in a search, whose scores must be alike. Resume one trial's folder with it, "
                f"or draw more with {TRIALS_KEY}=…."
            )
        for_runs = {key: value for key, value in changes.items() if key != TRIALS_KEY}
        settings = self.settings.model_dump() | {"n_trials": changes.get(TRIALS_KEY, self.settings.n_trials)}
        self.settings = check_options(SearchSettings, settings, "hydra.sweeper.")
        for key in for_runs.keys() & Space(self.overrides).distributions.keys():
            raise UsageError(f"{key} cannot change, since the search varies it.")
        if for_runs:  # They are judged even where no trial is unfinished.
            apply_changes(check_config(compose(self.ends()[0], self.catalog())), for_runs)
        self.overrides += [f"{key}={as_typed(value)}" for key, value in for_runs.items()]
        return for_runs


class Search(JobQueue):
    """The study says how each trial stands, and one that it calls running is taken up from whatever is on disk."""

    def __init__(self, sweep: Sweep, plan: SearchPlan, progress: Progress) -> None:
        self._sweep, self._plan, self._progress = sweep, plan, progress
        self._catalog = plan.catalog()
        self._space = Space(plan.overrides)
        path = sweep.path.absolute()
        with plan.at_home():
            self._study = Study(plan.settings, self._space, plan.owner, path)
        self._folders = {number_of(folder): folder for folder in sweep.jobs()}
        self._to_prune: set[int] = set()
        trials = self._study.trials()
        if lost := self._folders.keys() - trials.keys():
            raise UsageError(
                f"The study of {sweep.path} has lost trial {min(lost)}. Restore it, or start a new search."
            )
        self._started = {number for number, trial in trials.items() if trial.state == TrialState.RUNNING}
        self._failed = {
            number: trial.params
            for number, trial in trials.items()
            if self._study.has_failed(trial) and number in self._folders and _has_hope(self._folders[number])
        }
        self._numbers = deque([*sorted([*self._started, *self._failed]), *range(len(trials), self._study.size)])
        self.size = len(self._numbers)

    def unfinished(self) -> list[RunFolder]:
        return [self._folders[number] for number in self._numbers if number in self._folders]

    def take(self) -> RunFolder | None:
        while self._numbers:
            if (number := self._numbers.popleft()) not in self._started:
                self._study.draw(number, self._failed.get(number))
            if folder := self._folders.get(number) or self._write_trial(number):
                folder.error_file.unlink(missing_ok=True)
                return folder
        return None

    def should_stop(self, folder: RunFolder, evaluation: int, value: float) -> bool:
        if self._study.should_prune(number := number_of(folder), evaluation, value):
            self._to_prune.add(number)
        return number in self._to_prune

    def end(self, folder: RunFolder) -> str:
        number, result = number_of(folder), result_of(folder)
        if result.is_over or folder.error_file.exists():
            self._study.score(number, result.objective)
            self._write_best()
        elif number in self._to_prune:
            self._study.prune(number)
            return "pruned"
        return super().end(folder)

    def result(self) -> SearchResult:
        self._write_best()
        trials, best = self._study.trials(), self._study.best()
        ended = sum(trial.state.is_finished() for trial in trials.values())
        pruned = [number for number, trial in trials.items() if trial.state == TrialState.PRUNED]
        return SearchResult(
            ended=ended,
            left=max(self._study.size, len(trials)) - ended,
            failed=sum(map(self._study.has_failed, trials.values())),
            pruned=pruned,
            best=self._space.job(best[1].params)[1] if best else None,
        )

    def _write_trial(self, number: int) -> RunFolder | None:
        overrides, label = self._space.job(self._study.trials()[number].params)
        try:
            with self._plan.at_home():
                job = check_job(overrides, label, self._catalog, self._sweep.launcher)
        except Exception as error:  # A user's own class may refuse these values in any way.
            self._progress.say(f"Trial {number} is skipped. {error}")
            self._study.score(number, math.nan)
            self.size -= 1
            return None
        self._sweep.write({(name := job.folder_name(number)): as_stored(job.config, self._plan.working_directory)})
        self._folders[number] = RunFolder(self._sweep.path / name)
        return self._folders[number]

    def _write_best(self) -> None:
        if best := self._study.best():
            content = {"name": "optuna", "best_params": best[1].params, "best_value": best[1].value}
            write_yaml(self._sweep.path / RESULTS_FILE, content | {"best_trial": best[0]})


def _has_hope(folder: RunFolder) -> bool:
    """A failed trial can go on, or has been finished by itself since."""
    result = result_of(folder)
    return not (result.is_over and result.failures)
