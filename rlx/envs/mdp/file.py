"""A user's own finite MDP, from a YAML file. docs/tabular.md has the format."""

import gc
import hashlib
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rlx.core.errors import UsageError, did_you_mean
from rlx.core.types import Count, InputPath
from rlx.envs.mdp.finite import FiniteTask
from rlx.envs.mdp.model import Model, Row, end_in


class FileTask(FiniteTask):
    def __init__(self, *, file: InputPath, checksum: str | None, num_envs: Count, time_limit: Count | None) -> None:
        try:
            model = _read(file)
        except OSError as error:
            raise UsageError(f"Cannot read env.file={file}: {error.strerror}.") from error
        except (UsageError, yaml.YAMLError) as error:
            raise UsageError(f"In {file.name}: {' '.join(str(error).split())}") from error
        content = model.outcomes.tolist(), model.starts.tolist(), np.asarray(model.opening).tolist()
        self._checksum = hashlib.sha256(repr(content).encode()).hexdigest()[:12]
        if checksum not in (None, self._checksum):
            raise UsageError(f"{file} has changed since this run started. Undo the change, or start a new run.")
        super().__init__(Path(file).stem, model, num_envs, time_limit)

    @property
    def pinned(self) -> dict[str, Any]:
        return {"checksum": self._checksum}


class _TextLoader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    """Leaves every scalar as text, so that a state may be called `on` or `no`, and refuses a repeated key."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise UsageError(f"{name} appears a second time on line {key.start_mark.line + 1}.")
            seen.add(name)
        return super().construct_mapping(node, deep)


def _read(file: Path) -> Model:
    # A large file is millions of live objects, and the garbage collector would scan them over and over.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _model_of(yaml.load(file.read_bytes(), _TextLoader))
    finally:
        if was_collecting:
            gc.enable()


def _model_of(content: Any) -> Model:
    fields = _fields(content, "the file", required=("start", "transitions"), optional=("terminal",))
    transitions = _mapping(fields["transitions"], "transitions", "states")
    choices = {state: _mapping(actions, f"state {state}", "actions") for state, actions in transitions.items()}
    terminal = dict.fromkeys(map(str, _listed(fields.get("terminal"))))
    if both := [state for state in terminal if state in choices]:
        raise UsageError(f"state {both[0]} is terminal, so it can have no transitions.")
    states = {name: number for number, name in enumerate([*choices, *terminal])}
    actions = list(dict.fromkeys(action for own in choices.values() for action in own))

    def number_of(state: Any, place: str) -> int:
        if str(state) not in states:
            hint = did_you_mean(str(state), states)
            raise UsageError(
                f"{place} names the unknown state {state}. {hint} A state needs transitions, or to be terminal."
            )
        return states[str(state)]

    def row_of(outcome: Any, place: str) -> Row:
        outcome = _fields(outcome, place, required=("to",), optional=("probability", "reward", "noise"))
        target = number_of(outcome["to"], place)
        return (
            _number(outcome.get("probability", "1"), f"the probability of {place}", least=0),
            _number(outcome.get("reward", "0"), f"the reward of {place}"),
            _number(outcome.get("noise", "0"), f"the noise of {place}", least=0),
            target,
            target >= len(choices),
        )

    table: list[list[list[Row]]] = []
    for state, own in choices.items():
        rows = {
            action: [row_of(outcome, f"action {action} in state {state}") for outcome in _listed(outcomes) or [{}]]
            for action, outcomes in own.items()
        }
        table.append([rows.get(action, []) for action in actions])
    table += [[[end_in(states[state])]] * len(actions) for state in terminal]

    start, opening = fields["start"], np.zeros(len(states))
    chances = start if isinstance(start, dict) else {str(state): f"1/{len(_listed(start))}" for state in _listed(start)}
    for state, chance in chances.items():
        opening[number_of(state, "start")] = _number(chance, f"the probability of starting in {state}", least=0)
    if abs(opening.sum() - 1) > 1e-6:
        raise UsageError(f"the probabilities under start sum to {opening.sum():.7g}, not 1.")
    if opening[len(choices) :].any():
        raise UsageError("an episode cannot start in a terminal state.")
    return Model.of_table(table, opening, list(states), actions)


def _mapping(value: Any, place: str, of: str) -> dict[str, Any]:
    if not isinstance(value, dict) or not value:
        raise UsageError(f"{place} must have {of} under it, each written as `name: …`.")
    return value


def _fields(value: Any, place: str, required: tuple[str, ...], optional: tuple[str, ...]) -> dict[str, Any]:
    given = _mapping(value, place, " and ".join(required))
    fields = {key.lower(): item for key, item in given.items()}
    if len(fields) < len(given):
        raise UsageError(f"{place} has one key twice, in different letter case.")
    for key in sorted(fields.keys() - {*required, *optional}):
        raise UsageError(f"{place} has the unknown key {key}. {did_you_mean(key, [*required, *optional])}")
    for key in sorted(set(required) - fields.keys()):
        raise UsageError(f"{place} needs `{key}`.")
    return fields


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _number(text: Any, what: str, least: float = -np.inf) -> float:
    try:
        number = float(Fraction(text.replace(" ", ""))) if "/" in text else float(text)
    except ValueError, TypeError, AttributeError, ZeroDivisionError:
        number = np.nan
    if not (np.isfinite(number) and number >= least):
        kind = "a number of at least 0" if least == 0 else "a number"
        raise UsageError(f"{what} is {text!r}. It must be {kind}, such as 0.25 or 1/3.")
    return number
