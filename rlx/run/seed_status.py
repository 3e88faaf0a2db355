"""How each seed stands: whether it still trains, and its last and best policies."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlx.algorithms.base import Algorithm
from rlx.core.state import Stateful, restore
from rlx.core.types import Array
from rlx.run.storage.archive import replacing
from rlx.run.storage.folder import RunFolder, Which, policy_file_name
from rlx.run.storage.policies import StoredPolicy, write_policies


@dataclass
class _Trees(Stateful):
    """Plain data and arrays, of any shape."""

    trees: dict[str, list[Any]]

    def get_state(self) -> Any:
        return self.trees

    def set_state(self, stored: Any) -> None:
        self.trees = restore(None, stored)


class SeedStatus(Stateful):
    """A seed that has stopped is still part of the stack, so its policies are copies kept here."""

    saved = (
        "active",
        "failures",
        "best_return",
        "steps",
        "work",
        "reached",
        "_reached_target",
        "_policies",
        "_attributes",
    )

    def __init__(self, folder: RunFolder, seeds: list[int], algorithm: Algorithm, target: float | None) -> None:
        self._seeds = seeds
        self._folders = folder.seed_folders(seeds)
        self._algorithm, self._live = algorithm, algorithm.policies()
        self._has_attributes = bool(algorithm.get_policy_attributes(0))
        self._target = self._reached_target = target
        self.reached = np.full((len(seeds), 2), np.nan)  # The step and the seconds at which each met the target.
        self.work = np.zeros(len(seeds), np.int64)
        self.active = np.ones(len(seeds), bool)
        self.failures: list[str | None] = [None] * len(seeds)
        self.best_return = np.full(len(seeds), -np.inf)
        self.steps = {which: np.zeros(len(seeds), np.int64) for which in ("last", "best")}
        self._policies = {
            which: {name: tensor.numpy(force=True).copy() for name, tensor in self._live.items()}
            for which in ("last", "best")
        }
        self._attributes = _Trees({which: [{} for _ in seeds] for which in ("last", "best")})

    def restored(self) -> None:
        if self._reached_target != self._target:
            self._reached_target, self.reached[:] = self._target, np.nan

    @property
    def all_reached(self) -> bool:
        return self._target is not None and not np.isnan(self.reached[self.active]).any()

    def reached_by(self, seed_index: int) -> dict[str, float] | None:
        step, seconds = self.reached[seed_index].tolist()
        return None if math.isnan(step) else {"step": int(step), "seconds": round(seconds, 3)}

    def keep(self, which: Which, chosen: Array, step: int) -> None:
        """Copy the chosen seeds' policies as they are now."""
        self.steps[which][chosen] = step
        for name, tensor in self._live.items():
            self._policies[which][name][chosen] = tensor.numpy(force=True)[chosen]
        if self._has_attributes:
            for index in np.flatnonzero(chosen).tolist():
                self._attributes.trees[which][index] = copy.deepcopy(self._algorithm.get_policy_attributes(index))

    def score(self, returns: Array, evaluated: Array, step: int, seconds: float) -> None:
        if self._target is not None:
            self.reached[evaluated & (returns >= self._target) & np.isnan(self.reached[:, 0])] = step, seconds
        improved = evaluated & (returns >= self.best_return)
        self.best_return[improved] = returns[improved]
        self.keep("best", improved, step)
        self.keep("last", evaluated, step)

    def write_policies(self) -> None:
        for folder, seed_indices in self._folders.items():
            kinds: list[Which] = ["last", "best"]
            for which in kinds if np.isfinite(self.best_return[seed_indices]).any() else kinds[:1]:
                write_policies(
                    folder / policy_file_name(which),
                    [self._seeds[seed_index] for seed_index in seed_indices],
                    self.steps[which][seed_indices].tolist(),
                    {name: array[seed_indices] for name, array in self._policies[which].items()},
                    [self._attributes.trees[which][seed_index] for seed_index in seed_indices],
                )

    def current_policy(self, seed_index: int, name: str = "current") -> StoredPolicy:
        """A copy. That of a seed that has stopped is its last."""
        if self.active[seed_index]:
            step, attributes = self._algorithm.steps, self._algorithm.get_policy_attributes(seed_index)
            weights = {key: tensor[seed_index].numpy(force=True) for key, tensor in self._live.items()}
        else:
            step, attributes = int(self.steps["last"][seed_index]), self._attributes.trees["last"][seed_index]
            weights = {key: array[seed_index] for key, array in self._policies["last"].items()}
        folder = next(folder for folder, seed_indices in self._folders.items() if seed_index in seed_indices)
        return StoredPolicy(self._seeds[seed_index], step, name, folder, *copy.deepcopy((weights, attributes)))

    def write_current_policies(self, name: str) -> None:
        for folder, seed_indices in self._folders.items():
            policies = [self.current_policy(seed_index, name) for seed_index in seed_indices]
            write_policies(
                folder / policy_file_name(name),
                [policy.seed for policy in policies],
                [policy.step for policy in policies],
                {key: np.stack([policy.weights[key] for policy in policies]) for key in self._live},
                [policy.attributes for policy in policies],
            )

    def write_files(self, files_of: Callable[[int], dict[str, bytes]]) -> None:
        for folder, seed_indices in self._folders.items():
            for seed_index in seed_indices:
                for name, content in files_of(seed_index).items():
                    with replacing(folder / (f"{self._seeds[seed_index]}_" * (len(seed_indices) > 1) + name)) as file:
                        file.write(content)
