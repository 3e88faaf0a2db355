"""How each seed stands: whether it still trains, and its last and best policies."""

import json
from typing import Any

import numpy as np

from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.learning.stack import Stack
from rlx.run.archive import replacing, write_archive
from rlx.run.folder import SUMMARY_FILE, RunFolder, Which, policy_file_name


class Standings(Stateful):
    """A seed that has stopped is still part of the stack, so its policies are copies kept here."""

    saved = ("active", "failures", "best_return", "steps", "_policies")

    def __init__(self, folder: RunFolder, seeds: list[int], network: Stack) -> None:
        self._seeds = seeds
        self._folders = folder.seed_folders(seeds)
        self._live = network.by_name()
        self.active = np.ones(len(seeds), bool)
        self.failures: list[str | None] = [None] * len(seeds)
        self.best_return = np.full(len(seeds), -np.inf)
        self.steps = {which: np.zeros(len(seeds), np.int64) for which in ("last", "best")}
        self._policies = {
            which: {name: tensor.numpy(force=True).copy() for name, tensor in self._live.items()}
            for which in ("last", "best")
        }

    def keep(self, which: Which, chosen: Array, step: int) -> None:
        """Copy the chosen seeds' policies as they are now."""
        self.steps[which][chosen] = step
        for name, tensor in self._live.items():
            self._policies[which][name][chosen] = tensor.numpy(force=True)[chosen]

    def score(self, returns: Array, evaluated: Array, step: int) -> None:
        improved = evaluated & (returns >= self.best_return)
        self.best_return[improved] = returns[improved]
        self.keep("best", improved, step)
        self.keep("last", evaluated, step)

    def write_policies(self) -> None:
        for folder, positions in self._folders.items():
            kinds: list[Which] = ["last", "best"]
            for which in kinds if np.isfinite(self.best_return[positions]).any() else kinds[:1]:
                content = {
                    "seeds": [self._seeds[position] for position in positions],
                    "steps": self.steps[which][positions].tolist(),
                    "network": {name: array[positions] for name, array in self._policies[which].items()},
                }
                write_archive(folder / policy_file_name(which), content)

    def write_summaries(self, summaries: list[dict[str, Any]]) -> None:
        for folder, positions in self._folders.items():
            held = [summaries[position] for position in positions]
            with replacing(folder / SUMMARY_FILE) as file:
                file.write(json.dumps(held[0] if len(held) == 1 else held, indent=2).encode() + b"\n")
