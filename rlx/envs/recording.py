"""Writes recorded play as a Minari data set."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlx.core.errors import UsageError
from rlx.core.imports import import_extra
from rlx.envs.adapters.gym import GymTask
from rlx.envs.adapters.task_env import TaskEnv
from rlx.envs.datasets import Episode
from rlx.envs.observations import stacked
from rlx.envs.task import Task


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
            f"rlx/{name}-v0",
            f"{TaskEnv.__module__}:TaskEnv",
            max_episode_steps=task.time_limit,
            kwargs={"settings": settings},
        )
    try:
        spec.to_json()
    except TypeError, ValueError:
        return None
    return spec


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
                observations=stacked(
                    task.observations.space, list(map(task.observations.unpack, episode.observations))
                ),
                actions=stacked(task.action_space, task.env_actions(episode.actions)),
                rewards=episode.rewards.tolist(),
                terminations=(is_last & episode.terminated).tolist(),
                truncations=(is_last & (not episode.terminated)).tolist(),
                infos=infos
                if episode.action_mask is None
                else infos | {"action_mask": task.env_masks(episode.action_mask).astype(np.int8)},
            )
            storage.update_episodes([buffer])
