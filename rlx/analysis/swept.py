"""Finds the numbers that were swept, and the groups that lie along each."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from rlx.analysis.groups import Group, split
from rlx.analysis.labels import labels_of, telling_keys
from rlx.analysis.settings import identity
from rlx.analysis.style import COLOURS


class SweptNumber(NamedTuple):
    key: str
    series: dict[str, list[Group]]  # By label, best first. Each is in the order of the number.
    are_lines: bool  # The groups of a series differ in this number alone, and in what follows from it.


def swept_numbers(ranked: list[Group]) -> Iterator[SweptNumber]:
    keys = telling_keys(ranked, given=["algo"])
    for key in keys:
        if number := _along(key, [other for other in keys if other != key], ranked):
            yield number


def _along(key: str, others: list[str], ranked: list[Group]) -> SweptNumber | None:
    groups = [group for group in ranked if _is_number(group.settings.get(key))]
    by_algorithm = list(split(groups, lambda group: group.values["algo"]).values())
    most_values = max((len({group.settings[key] for group in part}) for part in by_algorithm), default=0)
    lines = list(split(groups, lambda group: identity(group.values, ["algo", *others])).values())
    has_line = len(lines) < len(groups)
    # Two groups that differ in several keys say nothing about any one of them.
    if most_values < (2 if has_line else 3):
        return None
    are_lines = has_line and len(lines) <= len(COLOURS)
    series = lines if are_lines else by_algorithm[: len(COLOURS)]
    titles = [part[0].title if len({group.title for group in part}) == 1 else part[0].values["algo"] for part in series]
    shown = ["algo"] * (len(by_algorithm) > 1) + others * are_lines
    rows = [{other: part[0].values[other] for other in shown if other in part[0].values} for part in series]
    ordered = [sorted(part, key=lambda group: group.settings[key]) for part in series]
    return SweptNumber(key, dict(zip(labels_of(titles, rows), ordered, strict=True)), are_lines)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)
