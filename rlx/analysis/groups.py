"""Sorts seeds into groups that differ in nothing but the seed, and aggregates each group."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rlx.analysis.records import SeedRecord
from rlx.analysis.statistics import Estimate, interquartile_mean, normal_interval
from rlx.config.catalog import GROUPS
from rlx.config.schema import MACHINE_KEYS, Config, as_typed, flatten
from rlx.core.types import Array
from rlx.run.storage.folder import MOST_SEED_FOLDERS

# These change how a run is watched or where it runs, not what is learned or measured.
_NOT_SETTINGS: Any = {
    **dict.fromkeys(("names", "overrides", "automatic", "seed", "seeds", "run_dir", *MACHINE_KEYS), True),
    "log": True,
    "checkpoint": True,
    "eval": {"every", "episodes"},
}
_BUDGETS = ("steps", "episodes", "minutes")
_MOST_POINTS = 500


@dataclass
class Group:
    config: Config
    settings: dict[str, Any]
    records: dict[int, SeedRecord] = field(default_factory=dict)
    repeats: int = 0
    label: str = ""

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
        if self.largest_run:
            latest = np.array([r.summary["latest"][tag] for r in self.counted if tag in r.summary["latest"]])
            return normal_interval(latest.mean(), latest.std() / np.sqrt(len(latest) - 1)) if len(latest) > 1 else None
        last = [record.curves[tag].values[-1] for record in self.counted if tag in record.curves]
        return interquartile_mean(np.array(last)) if last else None


def group_records(records: Iterable[SeedRecord]) -> list[Group]:
    groups: dict[str, Group] = {}
    by_config: dict[int, Group] = {}
    for record in records:
        if id(record.config) not in by_config:
            settings = flatten(record.config.model_dump(exclude=_NOT_SETTINGS))
            key = json.dumps(settings, sort_keys=True, default=str)
            by_config[id(record.config)] = groups.setdefault(key, Group(record.config, settings))
        group = by_config[id(record.config)]
        # The same settings and seed are one sample, however often they were run.
        known = group.records.setdefault(record.seed, record)
        if known is not record:
            group.repeats += 1
            group.records[record.seed] = max(known, record, key=lambda r: (r.status == "finished", r.steps))
    for rivals in by_environment(groups.values()).values():
        _label(rivals)
    return list(groups.values())


def by_environment(groups: Iterable[Group]) -> dict[str, list[Group]]:
    environments = defaultdict(list)
    for group in groups:
        environments[group.environment].append(group)
    return dict(sorted(environments.items()))


def differing_keys(groups: list[Group]) -> list[str]:
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    return [key for key in keys if len({repr(group.settings.get(key)) for group in groups}) > 1]


def _label(rivals: list[Group]) -> None:
    """Name each by its algorithm, by what was typed that differs, and by whatever more tells them apart."""
    typed = {line.lstrip("+").partition("=")[0] for group in rivals for line in group.config.overrides}
    values = [group.settings | group.config.names for group in rivals]

    def count_apart(keys: list[str]) -> int:
        return len({tuple(repr(row.get(key)) for key in keys) for row in values})

    differing = [key for key in (*GROUPS[1:-1], *differing_keys(rivals)) if count_apart([key]) > 1]
    shown = ["algo", *(key for key in differing if key in typed or key in _BUDGETS)]
    for key in differing:
        if count_apart([*shown, key]) > count_apart(shown):
            shown.append(key)
    for group, row in zip(rivals, values, strict=True):
        details = (f"{key}={as_typed(row[key])}" for key in shown[1:] if key in row)
        group.label = " ".join([row["algo"], *details])


def caveats(groups: list[Group]) -> Iterator[str]:
    """All that a reader should know before trusting the table."""
    for environment, rivals in by_environment(groups).items():
        if set(_BUDGETS) & set(differing_keys(rivals)):
            yield f"{environment}: the budgets are unequal, so the rows are not at the same step."
        for group in rivals:
            yield from (f"{environment}, {group.label}: {caveat}." for caveat in _caveats_of(group))


def _caveats_of(group: Group) -> Iterator[str]:
    def seeds(records: list[SeedRecord]) -> str:
        return f"seed{'s' * (len(records) > 1)} " + textwrap.shorten(
            ", ".join(str(record.seed) for record in records), 100
        )

    if missing := group.with_status("missing"):
        yield f"{seeds(missing)} missing, with no metrics in {missing[0].run}"
    for record in group.with_status("failed"):
        yield f"seed {record.seed} is left out, as it failed {record.summary['failure']}"
    if unfinished := group.with_status("unfinished"):
        use = "left out" if group.with_status("finished") else "shown up to the last step that all have reached"
        yield f"{seeds(unfinished)} unfinished, and {use}"
    if len(lengths := {record.steps for record in group.counted}) > 1:
        ending = "" if group.largest_run else "; curves end at the shortest"
        yield f"the seeds have unequal lengths, {min(lengths):,} to {max(lengths):,} steps{ending}"
    if group.largest_run:
        yield f"with over {MOST_SEED_FOLDERS} seeds in a run, the numbers are plain means with normal intervals"
        if len(group.counted) > group.largest_run.config.seeds:
            yield f"the curves are those of {group.largest_run.run} alone"
    if group.repeats:
        yield f"{group.repeats} repeat(s) of the same settings and seed counted once"
