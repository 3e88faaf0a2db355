"""Sorts seeds into groups that differ in nothing but the seed, and aggregates each group."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rlx.analysis.records import SeedRecord
from rlx.analysis.settings import Settings, choices_of, circumstances_of, differing_keys, identity, settings_of
from rlx.analysis.statistics import Estimate, interquartile_mean, mean_with_normal_interval, normal_interval
from rlx.config.schema import Config, split_overrides
from rlx.core.types import Array
from rlx.run.storage.folder import MOST_SEED_FOLDERS

RETURN = "eval/return"
_MOST_POINTS = 500


@dataclass(eq=False)
class Group:
    config: Config
    settings: Settings
    name: str | None  # From its runs' `name=`.
    records: dict[int, SeedRecord] = field(default_factory=dict)
    repeats: list[SeedRecord] = field(default_factory=list)
    label: str = ""
    _curves: dict[str, tuple[Array, Estimate] | None] = field(default_factory=dict)

    def add(self, record: SeedRecord) -> None:
        """The same settings and seed are one sample, however often they were run."""
        known = self.records.setdefault(record.seed, record)
        if known is not record:
            repeat, self.records[record.seed] = sorted((record, known), key=lambda r: (r.status == "finished", r.steps))
            self.repeats.append(repeat)

    @cached_property
    def values(self) -> Settings:
        """The options that it chose, such as `algo`, and its settings."""
        return choices_of(self.config) | self.settings

    @property
    def title(self) -> str:
        return self.name or self.config.names["algo"]

    @cached_property
    def typed(self) -> set[str]:
        """The keys of `values` that a command line set, alone or within a mapping."""
        lines = [line for record in self.records.values() for line in record.config.overrides]
        keys = {key for key, _ in split_overrides(lines)}
        mappings = tuple(f"{key}." for key in keys - self.config.names.keys())
        return {key for key in self.values if key in keys or key.startswith(mappings)}

    @property
    def environment(self) -> str:
        return self.config.environment

    @cached_property
    def counted(self) -> list[SeedRecord]:
        """The seeds that finished or, where none has yet, those under way."""
        return self.with_status("finished") or self.with_status("unfinished")

    @cached_property
    def largest_run(self) -> SeedRecord | None:
        """A seed of the largest run, if that has so many that it logged only their means."""
        largest = max(self.counted, key=lambda record: record.config.seeds, default=None)
        return largest if largest and largest.config.seeds > MOST_SEED_FOLDERS else None

    def with_status(self, status: str) -> list[SeedRecord]:
        return [record for _, record in sorted(self.records.items()) if record.status == status]

    def aggregate(self, tag: str) -> tuple[Array, Estimate] | None:
        """Over the steps that every counted seed covers. A seed is interpolated between its own points."""
        if tag not in self._curves:
            self._curves[tag] = self._aggregate(tag)
        return self._curves[tag]

    def _aggregate(self, tag: str) -> tuple[Array, Estimate] | None:
        if self.largest_run:
            means = self.largest_run.curves.get(tag)
            return means and (means.steps, normal_interval(means.values, np.asarray(means.standard_errors)))
        curves = [record.curves.get(tag) for record in self.counted]
        if not curves or not all(curves):
            return None
        present = [curve for curve in curves if curve]
        steps = np.unique(np.concatenate([curve.steps for curve in present]))
        steps = steps[(steps >= max(c.steps[0] for c in present)) & (steps <= min(c.steps[-1] for c in present))]
        if not len(steps):
            return None
        steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), _MOST_POINTS)).round().astype(int)]
        return steps, interquartile_mean(np.stack([np.interp(steps, curve.steps, curve.values) for curve in present]))

    def final(self, tag: str) -> Estimate | None:
        """Of each seed's last value or, for unfinished seeds, at the last step that all have reached."""
        if not self.with_status("finished"):
            curve = self.aggregate(tag)
            return curve and Estimate(*(part[-1] for part in curve[1]))
        last = self.last_values(tag)
        if self.largest_run:
            return mean_with_normal_interval(last) if len(last) > 1 else None
        return interquartile_mean(last) if len(last) else None

    def last_values(self, tag: str) -> Array:
        """One for each counted seed that logged the tag."""
        if self.largest_run:
            return np.array([r.summary["latest"][tag] for r in self.counted if tag in r.summary["latest"]], float)
        return np.array([record.curves[tag].values[-1] for record in self.counted if tag in record.curves])


def group_records(records: Sequence[SeedRecord]) -> list[Group]:
    runs = split(records, lambda record: record.run).values()
    return [
        _group_of(part, circumstances)
        for alike in split(runs, lambda run: identity(settings_of(run[0].config))).values()
        for circumstances, part in _by_circumstances([record for run in alike for record in run])
    ]


def _by_circumstances(records: list[SeedRecord]) -> list[tuple[Settings, list[SeedRecord]]]:
    """Someone who runs a seed again under another name, or on another device, means to compare the two."""
    of_run = {run: circumstances_of(own[0].config) for run, own in split(records, lambda record: record.run).items()}
    repeats = (same for same in split(records, lambda record: record.seed).values() if len(same) > 1)
    keys = sorted({key for same in repeats for key in differing_keys([of_run[record.run] for record in same])})
    parts = split(records, lambda record: identity(of_run[record.run], keys)).values()
    return [({key: of_run[part[0].run][key] for key in keys}, part) for part in parts]


def _group_of(records: list[SeedRecord], circumstances: Settings) -> Group:
    configs = {record.run: record.config for record in records}.values()
    config = max(configs, key=lambda config: config.unit is not None)  # A job that has not started has no unit.
    names = sorted({name for config in configs if (name := circumstances_of(config)["name"])})
    group = Group(config, settings_of(config) | circumstances, " / ".join(names) or None)
    for record in records:
        group.add(record)
    return group


def by_environment(groups: Iterable[Group]) -> dict[str, list[Group]]:
    return dict(sorted(split(groups, lambda group: group.environment).items()))


def split[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items by their key, in the order in which they come."""
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return dict(parts)
