"""The numbers in an episode's last `info`, and their means."""

import logging
import math
import numbers
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from rlx.core.state import Stateful
from rlx.core.types import Array

log = logging.getLogger(__name__)

Numbers = dict[str, float]

MOST_NAMES = 100

_DEEPEST = 4
_LONGEST_NAME = 60


def numbers_in(info: Any) -> Numbers:
    """The finite ones, by names that are safe in a tag and in a file's name. A slash leads into a nested dict."""
    found: Numbers = {}
    for name, value in _leaves(info, _DEEPEST):
        while name in found:  # Two keys differ only in punctuation.
            name += "_"
        found[name] = value
    return found


def team_numbers_in(infos: Mapping[Any, Any], agent_names: Mapping[Any, str]) -> Numbers:
    """As with returns: the mean over the agents that have a number, and each one's under its name."""
    by_name: dict[str, Numbers] = {}
    for key, agent in agent_names.items():
        for name, value in numbers_in(infos.get(key)).items():
            by_name.setdefault(name, {})[_safe(agent)] = value
    means = {name: sum(each.values()) / len(each) for name, each in by_name.items()}
    own = {f"{name}/{agent}": value for name, each in by_name.items() for agent, value in each.items()}
    return numbers_in({key: info for key, info in infos.items() if key not in agent_names}) | means | own


def _leaves(info: Any, depth: int) -> Iterator[tuple[str, float]]:
    for key, value in info.items() if isinstance(info, Mapping) and depth else ():
        if isinstance(value, Mapping):
            yield from ((f"{_safe(key)}/{name}", number) for name, number in _leaves(value, depth - 1))
        elif math.isfinite(number := _as_float(value)):
            yield _safe(key), number


def _as_float(value: Any) -> float:
    """NaN for anything but one real number, which may come in an array or a tensor."""
    with suppress(ValueError, TypeError, RuntimeError, OverflowError):
        number = value.item() if hasattr(value, "item") else value
        if isinstance(number, numbers.Real):
            return float(number)
    return math.nan


def _safe(key: Any) -> str:
    parts = str(key)[:_LONGEST_NAME].split("/")
    return "/".join(re.sub(r"^[.-]+|[^\w.-]+", "_", part) or "_" for part in parts)


class InfoMeans(Stateful):
    """Each seed's mean of each number, over the episodes that had it."""

    saved = ("_totals",)

    def __init__(self, seeds: int) -> None:
        self._seeds = seeds
        self._totals: dict[str, Array] = {}  # Each seed's count and sum.
        self._has_warned = False

    def add(self, infos: dict[int, Numbers], copies_per_seed: int) -> None:
        for copy, info in infos.items():
            for name, value in info.items():
                if name not in self._totals and len(self._totals) < MOST_NAMES:
                    self._totals[name] = np.zeros((self._seeds, 2))
                if name in self._totals:
                    self._totals[name][copy // copies_per_seed] += 1, value
                elif not self._has_warned:
                    self._has_warned = True
                    log.warning(
                        f"Only the first {MOST_NAMES} numbers in info are logged, and {name} is not among them."
                    )

    def take(self, prefix: str) -> dict[str, Array]:
        """The means since the last call; NaN for a seed that had no such number."""
        means = {}
        for name, totals in sorted(self._totals.items()):
            counts, sums = totals.T
            means[f"{prefix}/info/{name}"] = sums / np.where(counts > 0, counts, np.nan)
            totals[:] = 0
        return means
