"""Recorded play, read from and written to Minari data sets."""

import warnings
from collections.abc import Iterator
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
from rlx.envs.observations import ObservationFormat
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Outcome, Task


def _in_full(name: str) -> str:
    return str(path.absolute()) if (path := Path(name).expanduser()).exists() else name


DatasetName = Annotated[str, AfterValidator(_in_full)]  # A folder, or the id of a data set in Minari's own.


@dataclass(frozen=True)
class Episode:
    observations: Array  # Packed, and one more than the steps.
    legal: Array | None  # For each observation.
    actions: Array
    rewards: Array
    terminated: bool
    terminals: Array  # For each step: no value flows back through it.

    def steps(self, rewards: RewardRule, gamma: float) -> Step:
        before, after, time = self.observations[:-1], self.observations[1:], np.arange(len(self.actions))
        learned = rewards(Outcome(self.rewards, self.terminals, self.terminals, self.terminals), before, after, gamma)
        legal = None if self.legal is None else self.legal[1:]
        return Step(before, time == 0, self.actions, learned, after, legal, self.terminals, time == time[-1])


@dataclass(frozen=True)
class Dataset:
    task: Task
    episodes: list[Episode]

    def steps(self, rewards: RewardRule, gamma: float) -> Step:
        """All episodes, end to end."""
        columns = zip(*(episode.steps(rewards, gamma) for episode in self.episodes), strict=True)
        return Step(*(None if column[0] is None else np.concatenate(column) for column in columns))  # type: ignore[arg-type]


def load_dataset(name: str, task: Task) -> Dataset:
    minari = import_extra("minari", "algo.dataset", "minari")
    folder = Path(name)
    try:
        if folder.is_absolute():
            stored = minari.MinariDataset(folder / "data" if (folder / "data").is_dir() else folder)
        else:
            stored = minari.load_dataset(name)
        _check_fit(name, stored, task)
        episodes = [_episode(recorded, task) for recorded in stored.iterate_episodes() if len(recorded)]
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise UsageError(
            f"algo.dataset={name} is neither the folder of a Minari data set nor the id of one on this machine "
            f"({str(error).partition('. ')[0]}). Make one with rlx record, or fetch one with minari download."
        ) from error
    if not episodes:
        raise UsageError(f"algo.dataset={name} has no steps.")
    return Dataset(task, episodes)


def _check_fit(name: str, stored: Any, task: Task) -> None:
    if (stored.observation_space, stored.action_space) != (task.observations.space, task.action_space):
        raise UsageError(
            f"The data set {name} does not fit {task.name}. Choose the environment that it was recorded on.\n"
            f"  data set:     observations {stored.observation_space}, actions {stored.action_space}\n"
            f"  environment:  observations {task.observations.space}, actions {task.action_space}"
        )
    if (needed := 2 * stored.total_steps * task.observations.nbytes) > (available := available_memory()):
        raise UsageError(
            f"The data set {name} needs {gigabytes(needed)} of memory, and {gigabytes(available)} is free."
        )


def _episode(recorded: Any, task: Task) -> Episode:
    form, length, infos = task.observations, len(recorded), recorded.infos or {}
    parts = [np.asarray(part.of(recorded.observations), form.dtype).reshape(length + 1, -1) for part in form.parts]
    actions = np.asarray(recorded.actions)
    actions = (
        actions.reshape(length, -1).astype(np.float32)
        if task.is_continuous
        else actions.astype(np.int64) - task.first_action
    )
    legal = None
    if task.has_action_masks:
        legal = np.asarray(infos.get("action_mask", np.ones((length + 1, task.actions))), bool)
        legal |= ~legal.any(axis=1, keepdims=True)
    terminals = (
        np.asarray(recorded.terminations, bool) | np.asarray(infos.get("terminal", np.zeros(length + 1)), bool)[1:]
    )
    observations = np.concatenate(parts, axis=1).reshape(length + 1, *form.shape)
    return Episode(
        observations, legal, actions, np.asarray(recorded.rewards, float), recorded.terminations[-1], terminals
    )


def save_dataset(folder: Path, task: Task, episodes: Iterator[Episode], metadata: dict[str, Any]) -> None:
    """Episodes are written as they come. `folder` is laid out as Minari lays out its own."""
    minari = import_extra("minari", "rlx record", "minari")
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    with warnings.catch_warnings(action="ignore"):
        # Minari's default would store images as JPEG, which loses what an agent saw.
        storage = MinariStorage.new(
            folder.absolute() / "data", task.observations.space, task.action_space, jpeg_encoding=False
        )
        storage.update_metadata(metadata | {"minari_version": minari.__version__})
        for episode in episodes:
            is_last = np.arange(len(episode.actions)) == len(episode.actions) - 1
            infos = {"terminal": np.append(False, episode.terminals)}
            buffer = EpisodeBuffer(
                observations=_by_leaf(task.observations, episode.observations),
                actions=np.array(task.env_actions(episode.actions)),
                rewards=episode.rewards.tolist(),
                terminations=(is_last & episode.terminated).tolist(),
                truncations=(is_last & (not episode.terminated)).tolist(),
                infos=infos if episode.legal is None else infos | {"action_mask": episode.legal.astype(np.int8)},
            )
            storage.update_episodes([buffer])


def _by_leaf(form: ObservationFormat, packed: Array) -> Any:
    """Observations in the environment's own nesting, with time as the first axis of each leaf."""

    def stacked(space: spaces.Space[Any], items: list[Any]) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: stacked(child, [item[key] for item in items]) for key, child in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(stacked(child, [item[index] for item in items]) for index, child in enumerate(space))
        return np.array(items, space.dtype)

    return stacked(form.space, [form.unpack(row) for row in packed])
