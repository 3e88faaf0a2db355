"""Recorded play, read from Minari data sets."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from gymnasium import spaces
from pydantic import AfterValidator

from rlx.core.errors import UsageError
from rlx.core.imports import import_extra
from rlx.core.machine import available_memory, gigabytes
from rlx.core.types import Array
from rlx.envs.collector import Step
from rlx.envs.observations import Part
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Outcome, Task

_NO_BOUND = np.float64(3.4e38)


def _in_full(name: str) -> str:
    return str(path.absolute()) if (path := Path(name).expanduser()).exists() else name


DatasetName = Annotated[str, AfterValidator(_in_full)]  # A folder, or the id of a data set in Minari's own.


@dataclass(frozen=True)
class Episode:
    observations: Array  # Packed, and one more than the steps.
    action_mask: Array | None  # For each observation.
    actions: Array
    rewards: Array
    terminated: bool
    terminals: Array  # For each step: no value flows back through it.

    def steps(self, rewards: RewardRule, gamma: float) -> Step:
        before, after, time = self.observations[:-1], self.observations[1:], np.arange(len(self.actions))
        learned = rewards(Outcome(self.rewards, self.terminals, self.terminals, self.terminals), before, after, gamma)
        action_mask = None if self.action_mask is None else self.action_mask[1:]
        return Step(before, time == 0, self.actions, learned, after, action_mask, self.terminals, time == time[-1])


@dataclass(frozen=True)
class Dataset:
    task: Task
    episodes: list[Episode]

    def steps(self, rewards: RewardRule, gamma: float) -> Step:
        """All episodes, end to end."""
        columns = zip(*(episode.steps(rewards, gamma) for episode in self.episodes), strict=True)
        return Step(*(None if column[0] is None else np.concatenate(column) for column in columns))  # type: ignore[arg-type]


def load_dataset(name: str, task: Task) -> Dataset:
    stored = _open(name)
    _check_fit(name, stored, task)
    recordings, episodes = stored.iterate_episodes(), []
    for number in stored.episode_indices:
        with _reading(f"Episode {number} of algo.dataset={name}"):
            if len(recorded := next(recordings)) or len(recorded.actions):
                episodes.append(_episode(recorded, task))
    if not episodes:
        raise UsageError(f"algo.dataset={name} has no steps.")
    return Dataset(task, episodes)


def _open(name: str) -> Any:
    minari = import_extra("minari", "algo.dataset", "minari")
    folder = Path(name) if Path(name).is_absolute() else minari.storage.get_dataset_path(name)
    data = folder / "data" if (folder / "data").is_dir() else folder
    if not (data / "metadata.json").is_file():
        raise UsageError(
            f"algo.dataset={name} is neither the folder of a Minari data set nor the id of one on this machine. "
            "Make one with rlx record, or fetch one with minari download."
        )
    with _reading(f"algo.dataset={name}"):
        return minari.MinariDataset(data)


@contextmanager
def _reading(subject: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:  # Minari's own message names the package, and how to install it.
        raise UsageError(f"{subject} needs another package: {error}") from error
    except Exception as error:  # Minari checks little, so a damaged file can raise anything.
        cause = str(error) if isinstance(error, ValueError | OSError) else repr(error)
        raise UsageError(f"{subject} cannot be used: {' '.join(cause.split()).rstrip('.')}.") from error


def _check_fit(name: str, stored: Any, task: Task) -> None:
    pairs = (stored.observation_space, task.observations.space), (stored.action_space, task.action_space)
    if any(_with_infinite_bounds(theirs) != _with_infinite_bounds(ours) for theirs, ours in pairs):
        raise UsageError(
            f"The data set {name} does not fit {task.name}. Choose the environment that it was recorded on.\n"
            f"  data set:     observations {stored.observation_space}, actions {stored.action_space}\n"
            f"  environment:  observations {task.observations.space}, actions {task.action_space}"
        )
    if (needed := 2 * stored.total_steps * task.observations.nbytes) > (available := available_memory()):
        raise UsageError(
            f"The data set {name} needs {gigabytes(needed)} of memory, and {gigabytes(available)} is free."
        )


def _with_infinite_bounds(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """Older environments write the largest float where they mean no bound."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _with_infinite_bounds(child) for key, child in space.items()})
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_with_infinite_bounds, space))
    if isinstance(space, spaces.Box) and space.low.dtype.kind == "f":
        low = np.where(space.low <= -_NO_BOUND, -np.inf, space.low)
        high = np.where(space.high >= _NO_BOUND, np.inf, space.high)
        return spaces.Box(low, high, dtype=space.low.dtype.type)
    return space


def _episode(recorded: Any, task: Task) -> Episode:
    form, length, infos = task.observations, len(recorded), recorded.infos or {}

    def column(what: str, values: Any, rows: int, shape: tuple[int, ...] = ()) -> Array:
        """As a table of finite numbers, with a flat row for each step."""
        array = np.atleast_1d(values)
        if len(array) != rows:
            raise ValueError(f"it has {len(array):,} {what}, where its {length:,} rewards call for {rows:,}")
        if [size for size in array.shape[1:] if size != 1] != [size for size in shape if size != 1]:
            raise ValueError(f"its {what} have the shape {array.shape[1:]}, not {shape}")
        if array.dtype.kind not in "biuf":
            raise ValueError(f"its {what} are not numbers")
        array = array.reshape(rows, -1)
        if array.dtype.kind == "f":
            _check_all(np.abs(array) <= np.finfo(np.float32).max, array, what, "is not a finite float32")
        return array

    parts = []
    for part in form.parts:
        parts.append(column("observations", part.of(recorded.observations), length + 1, part.shape))
        _check_within(part, parts[-1][:-1], "observations")
    observations = np.concatenate(parts, axis=1, dtype=form.dtype, casting="unsafe").reshape(length + 1, *form.shape)
    leaves = []
    for part in task.action_format.parts:
        leaves.append(column("actions", part.of(recorded.actions), length, part.shape))
        _check_within(part, leaves[-1], "actions")
    actions = task.own_actions(task.action_format.rows(leaves))
    rewards = column("rewards", recorded.rewards, length)[:, 0].astype(float)
    terminations = column("terminations", recorded.terminations, length)[:, 0].astype(bool)
    column("truncations", recorded.truncations, length)
    terminals = column("`terminal` infos", infos.get("terminal", np.zeros(length + 1)), length + 1)[1:, 0].astype(bool)
    action_mask = None
    if task.has_action_masks:
        masks, size = infos.get("action_mask"), sum(task.action_format.counts)
        if own := task.mask_parts:
            masks = np.concatenate([parts[number] for number in own], axis=1)
        masks = np.ones((length + 1, size)) if masks is None else masks
        action_mask = task.own_masks(column("action masks", masks, length + 1, (size,)).astype(bool))
        action_mask |= ~action_mask.any(axis=1, keepdims=True)
    return Episode(observations, action_mask, actions, rewards, bool(terminations[-1]), terminations | terminals)


def _check_within(part: Part, rows: Array, what: str) -> None:
    """Recorded numbers often stray from a Box, and that does no harm."""
    if not isinstance(part.space, spaces.Box):
        low, high = part.bounds
        _check_all((rows >= low) & (rows <= high) & (rows % 1 == 0), rows, what, f"is outside {part.space}")


def _check_all(is_right: Array, rows: Array, what: str, fault: str) -> None:
    if not is_right.all():
        step, place = np.argwhere(~is_right)[0]
        raise ValueError(f"its {what} have {rows[step, place]:g} at step {step}, which {fault}")
