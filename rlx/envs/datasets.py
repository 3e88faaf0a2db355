"""Recorded play, read from and written to Minari data sets."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from pydantic import AfterValidator

from rlx.core.errors import UsageError
from rlx.core.imports import import_extra, import_named
from rlx.core.machine import available_memory, gigabytes
from rlx.core.streams import SEED_LIMIT
from rlx.core.types import Array
from rlx.envs.collector import Step
from rlx.envs.gym import GymTask
from rlx.envs.observations import ObservationFormat
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Outcome, Task

_NO_BOUND = np.float64(3.4e38)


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
        if not isinstance(part.space, spaces.Box):  # Many environments stray from a Box, and that does no harm.
            _check_within(part.space, parts[-1], "observations")
    observations = np.concatenate(parts, axis=1, dtype=form.dtype, casting="unsafe").reshape(length + 1, *form.shape)
    actions = column("actions", recorded.actions, length, task.action_space.shape or ())
    _check_within(task.action_space, actions, "actions")
    actions = actions.astype(np.float32) if task.is_continuous else actions[:, 0].astype(np.int64) - task.first_action
    rewards = column("rewards", recorded.rewards, length)[:, 0].astype(float)
    terminations = column("terminations", recorded.terminations, length)[:, 0].astype(bool)
    column("truncations", recorded.truncations, length)
    terminals = column("`terminal` infos", infos.get("terminal", np.zeros(length + 1)), length + 1)[1:, 0].astype(bool)
    legal = None
    if task.has_action_masks:
        masks = infos.get("action_mask", np.ones((length + 1, task.actions)))
        legal = column("action masks", masks, length + 1, (task.actions,)).astype(bool)
        legal |= ~legal.any(axis=1, keepdims=True)
    return Episode(observations, legal, actions, rewards, bool(terminations[-1]), terminations | terminals)


def _check_within(space: Any, rows: Array, what: str) -> None:
    if isinstance(space, spaces.Box):
        nearest = rows.clip(space.low.ravel(), space.high.ravel())
        is_within = np.isclose(rows, nearest, rtol=1e-6, atol=1e-6)  # A bound may have been rounded.
    else:
        start = np.ravel(getattr(space, "start", 0))
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", 2))
        is_within = (rows >= start) & (rows < start + sizes) & (rows % 1 == 0)
    _check_all(is_within, rows, what, f"is outside {space}")


def _check_all(is_right: Array, rows: Array, what: str, fault: str) -> None:
    if not is_right.all():
        step, place = np.argwhere(~is_right)[0]
        raise ValueError(f"its {what} have {rows[step, place]:g} at step {step}, which {fault}")


def dataset_id(folder: Path) -> str:
    """Minari needs an id to end in a version and, among its own data sets, to be the folder's path."""
    folder, home = folder.expanduser().resolve(), _minari_home().resolve()
    version = "" if re.search(r".-v\d+$", folder.name) else "-v0"
    if not folder.is_relative_to(home):
        return re.sub(r"[^-\w]", "-", folder.name) + version
    from minari.dataset.minari_dataset import DATASET_ID_RE

    name = folder.relative_to(home).as_posix()
    if version or not DATASET_ID_RE.fullmatch(name):  # Minari would fail to list any of its data sets.
        raise UsageError(
            f"In {home}, a folder's path is its Minari id, and {name} is not one. "
            "Give --out a name with a version, such as expert-v0 or cartpole/expert-v0."
        )
    return name


def _minari_home() -> Path:
    """Minari's own function for this creates the folder."""
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari/datasets"))


def environment_spec(task: Task, settings: dict[str, Any]) -> EnvSpec | None:
    """What rebuilds the environment of a recording. None if JSON cannot hold it."""
    if isinstance(task, GymTask):
        with closing(task.make()) as env:
            assert env.spec
            spec = replace(env.spec, max_episode_steps=task.time_limit)
        if callable(maker := spec.entry_point):
            module, name = getattr(maker, "__module__", ""), getattr(maker, "__name__", "")
            if getattr(sys.modules.get(module), name, None) is maker:
                spec.entry_point = f"{module}:{name}"
    else:
        name = re.sub(r"\W", "_", task.name)
        spec = EnvSpec(
            f"rlx/{name}-v0", f"{__name__}:TaskEnv", max_episode_steps=task.time_limit, kwargs={"settings": settings}
        )
    try:
        spec.to_json()
    except TypeError, ValueError:
        return None
    return spec


class TaskEnv(gymnasium.Env[Any, Any]):
    """A task that Gymnasium does not have, as `rlx record` plays it. Stored data sets name this class."""

    def __init__(self, settings: dict[str, Any]) -> None:
        arguments = dict(settings)
        make = import_named("env._target_", arguments.pop("_target_"))
        if "file" in arguments:
            arguments["file"] = Path(arguments["file"])  # JSON holds it as text.
        self._task: Task = make(**arguments)
        self._simulator = self._task.simulator(1, threads=1)
        self.observation_space, self.action_space = self._task.observations.space, self._task.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._simulator.reset({0: int(self.np_random.integers(SEED_LIMIT))})
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions = (
            np.reshape(action, (1, -1)) if self._task.is_continuous else np.array([action]) - self._task.first_action
        )
        outcome = self._simulator.step(actions, np.ones(1, bool))
        observation, info = self._observe()
        return observation, float(outcome.reward[0]), bool(outcome.terminated[0]), bool(outcome.truncated[0]), info

    def close(self) -> None:
        self._simulator.close()

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        masks = self._simulator.legal
        info = {} if masks is None else {"action_mask": masks[0].astype(np.int8)}
        return self._task.observations.unpack(self._simulator.observation[0]), info


def save_dataset(
    folder: Path, task: Task, episodes: Iterator[Episode], spec: EnvSpec | None, metadata: dict[str, Any]
) -> None:
    """Episodes are written as they come. `folder` is laid out as Minari lays out its own."""
    minari = import_extra("minari", "rlx record", "minari")
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage
    from minari.namespace import create_namespace, list_local_namespaces

    name = dataset_id(folder)
    if (namespace := name.rpartition("/")[0]) and namespace not in list_local_namespaces():
        create_namespace(namespace)
    with warnings.catch_warnings(action="ignore"):
        # Minari's default would store images as JPEG, which loses what an agent saw.
        storage = MinariStorage.new(
            folder.absolute() / "data", task.observations.space, task.action_space, spec, jpeg_encoding=False
        )
        storage.update_metadata(metadata | {"dataset_id": name, "minari_version": minari.__version__})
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
