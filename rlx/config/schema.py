"""The settings of a run, as checked. docs/reference.md explains each."""

import inspect
import json
import re
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, create_model

from rlx.core.component import keywords_of
from rlx.core.types import Count, Fraction, Natural, Positive, Unit

MAX_SEEDS = 10_000
ENDINGS = ("steps", "episodes", "minutes", "stop_at_return")  # The settings that say when a run ends.
MACHINE_KEYS = ("device", "threads", "compile")  # Where these are `auto`, the machine that runs the job decides.
WORKER_KEYS = ("env.workers", "env.worker_timeout")  # These never change a result.
RECORDED = ("names", "overrides", "unit", "automatic")  # What rlx notes about a run. These are not settings.
CHANGEABLE = (  # What `rlx resume` takes.
    *ENDINGS,
    *("eval.every", "eval.episodes", "eval.max_steps", "log.every", "checkpoint.every"),
    *MACHINE_KEYS,
    *WORKER_KEYS,
    *("name", "callbacks", "log.to"),
)
TRIALS_KEY = "hydra.sweeper.n_trials"
AUTO_COUNTS = {"log": 200, "eval": 10}  # How often in a run, for a period of `auto`.
USUAL_BUDGET = 1_000_000


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True
    )


class RewardSettings(Section):
    clip: bool
    scale: Positive
    potential: str | None


class EvalSettings(Section):
    every: Natural | Literal["auto"]
    episodes: Count
    epsilon: Fraction
    max_steps: Count | None
    sample: bool = False


class PeriodSettings(Section):
    every: Natural | Literal["auto"]


def _as_list(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str | dict) else value


def _in_full(path: str) -> str:
    """So that the run resumes from any directory."""
    return str(Path(path).expanduser().absolute())


class LogSettings(PeriodSettings):
    to: Annotated[list[Literal["wandb", "mlflow"]], BeforeValidator(_as_list)] = []


class Config(Section):
    """The four groups hold `_target_`, a class, and the arguments for its constructor."""

    names: dict[str, str]  # The option chosen in each group.
    overrides: list[str]  # As typed.
    seed: Annotated[int, Field(ge=0, lt=2**53)]
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)]
    steps: Count | None
    episodes: Count | None
    minutes: Positive | None
    stop_at_return: float | None
    device: str
    threads: Annotated[int, Field(ge=1, le=1024)] | Literal["auto"]
    compile: bool | Literal["auto", "eager"] = False
    run_dir: str | None
    name: str | None = None  # A label for comparisons. It is not a setting.
    init: Annotated[str, Field(min_length=1), AfterValidator(_in_full)] | None = None
    callbacks: Annotated[list[str | dict[str, Any]], BeforeValidator(_as_list)] = []
    algo: dict[str, Any]
    env: dict[str, Any]
    network: dict[str, Any]
    replay: dict[str, Any]
    reward: RewardSettings
    eval: EvalSettings
    log: LogSettings
    checkpoint: PeriodSettings
    unit: Unit | None = None  # What the run's steps and periods count. It is decided when the run is built.
    automatic: list[str] = []  # Those of `MACHINE_KEYS` that were `auto` until the run was built.

    @property
    def environment(self) -> str:
        """Runs share a table and a figure where this is equal."""
        env = self.env
        own = Path(env["file"]).stem if "file" in env else None
        details = (str(env[key]) for key in ("layout", "size") if env.get(key))
        return str(env.get("game") or env.get("id") or own or "_".join([self.names["env"], *details]))

    @property
    def budget(self) -> int | None:
        """In the run's unit."""
        return self.episodes if self.unit == "episodes" else self.steps

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seed, self.seed + self.seeds))


class Finding(Section):
    """What an experiment says at its end, about one tag: its last value, or its mean over the run."""

    what: str
    tag: str
    over: Literal["end", "run"] = "end"


class Findings(Section):
    findings: list[Finding] = [Finding(what="The final return", tag="eval/return")]


class StepBudget(Section):
    steps: Count


class PolicyOptions(Section):
    """Which of a run's policies a command uses."""

    seed: Natural | None = None
    checkpoint: str = "last"


class ExportOptions(PolicyOptions):
    agent: str | None = None


class PlayOptions(PolicyOptions):
    episodes: Count | None = None
    epsilon: Fraction | None = None
    max_steps: Count | None = None

    @property
    def changes(self) -> dict[str, Any]:
        """To the run's own evaluation settings."""
        return self.model_dump(include={"episodes", "epsilon", "max_steps", "sample"}, exclude_none=True)


class WatchOptions(PolicyOptions):
    episodes: Count | None = None
    speed: Positive = 1.0
    sample: bool | None = None


class LoadOptions(PolicyOptions):
    device: str = "cpu"


class AssessmentOptions(PlayOptions, LoadOptions):
    sample: bool | None = None
    video: bool = True


class SearchOptions(LoadOptions):
    simulations: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    seconds: Annotated[float, Field(gt=0, le=600)] | None = None


class TerminalOptions(SearchOptions):
    you: Literal["first", "second"] = "first"


class MatchOptions(SearchOptions):
    episodes: Count | None = None
    player: str = "search"
    opponent: str | None = None
    temperature: Positive = 1.0
    timeout: Positive = 60.0
    video: bool = True


@cache
def arguments_of(target: type, supplied: tuple[str, ...]) -> type[Section]:
    """A schema made from the constructor's signature, so that each setting is declared in one place."""
    hints_of = cache(partial(get_type_hints, include_extras=True))
    fields: dict[str, Any] = {}
    for name, (constructor, default, is_inherited) in keywords_of(target).items():
        if default is inspect.Parameter.empty:
            # The subclass may pass a parent's argument itself. `Component` finds out.
            default = None if is_inherited else ...
        if name not in supplied:
            fields[name] = (hints_of(constructor).get(name, Any), default)
    return create_model(target.__name__, __base__=Section, **fields)


def auto_period(section: str, budget: int | None) -> int:
    return max((budget or USUAL_BUDGET) // AUTO_COUNTS[section], 1)


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys, as they are typed on the command line."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def split_overrides(lines: list[str]) -> list[tuple[str, str]]:
    """The key and the value's text in each."""
    return [line.lstrip("+~").partition("=")[::2] for line in lines]


def as_typed(value: Any) -> str:
    """A value as it would be written on the command line."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_typed, value)) + "]"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str) and not re.fullmatch(r"[A-Za-z_][\w.:/-]*", value, re.ASCII):
        return "'" + value.replace("'", "\\'") + "'"
    return str(value)
