"""One normalised score for each method over several environments, after Agarwal et al. (2021)."""

import textwrap
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlx.analysis.atari_scores import RANDOM_AND_HUMAN
from rlx.analysis.groups import RETURN, Group, split
from rlx.analysis.labels import further_keys, labels_of
from rlx.analysis.settings import Settings, differing_keys, identity
from rlx.analysis.statistics import Estimate, stratified_interquartile_mean

Method = dict[str, Group]  # By environment.


class Score(NamedTuple):
    label: str
    seeds: int  # Of all environments together.
    estimate: Estimate


@dataclass(frozen=True)
class Aggregate:
    scores: list[Score]  # Best first.
    ranges: dict[str, tuple[float, float]]  # By environment: the returns that count as 0 and as 1.
    is_human_normalised: bool

    @property
    def measure(self) -> str:
        return "human-normalised return" if self.is_human_normalised else "min-max normalised return"


def aggregate(groups: list[Group]) -> tuple[Aggregate | None, list[str]]:
    """With notes on what it leaves out."""
    everywhere = {group.environment for group in groups}
    if len(everywhere) < 2:
        return None, []
    methods = _methods(groups)
    environments = _shared_environments(list(methods.values()))
    if not environments:
        return None, ["There is no aggregate, as no method has finished in two of the environments."]
    complete = {label: method for label, method in methods.items() if method.keys() >= set(environments)}
    rivals = {environment: [method[environment] for method in complete.values()] for environment in environments}
    games = {environment: own[0].config.env.get("game") for environment, own in rivals.items()}
    is_atari = all(game in RANDOM_AND_HUMAN for game in games.values())
    ranges = {name: RANDOM_AND_HUMAN[str(games[name])] if is_atari else _range(own) for name, own in rivals.items()}
    ranges = {environment: (low, high) for environment, (low, high) in ranges.items() if low < high}
    if len(ranges) < 2:
        return None, ["There is no aggregate, as the returns vary in fewer than two of the shared environments."]

    scores = []
    for label, method in complete.items():
        strata = [(method[name].last_values(RETURN) - low) / (high - low) for name, (low, high) in ranges.items()]
        scores.append(Score(label, sum(map(len, strata)), stratified_interquartile_mean(strata)))
    scores.sort(key=lambda score: -score.estimate.value)
    left_out = {
        "environments that not all of its methods have finished in": everywhere - set(environments),
        "environments where every return is the same": set(environments) - ranges.keys(),
        "methods that have not finished in all of its environments": methods.keys() - complete.keys(),
    }
    notes = [f"The aggregate leaves out {what}: {_listed(names)}." for what, names in left_out.items() if names]
    unequal = {
        key
        for method in complete.values()
        for key in differing_keys([method[environment].settings for environment in ranges])
        if not key.startswith("env.")
    }
    if unequal:
        notes.append(f"In the aggregate, a method's settings differ by environment in {_listed(unequal)}.")
    return Aggregate(scores, ranges, is_atari), notes


def _methods(groups: list[Group]) -> dict[str, Method]:
    """By label, with only the groups that have a final return.

    Tuned numbers differ by environment, so equal settings would match nothing. A method is a title, with the values of
    the keys that were varied under that title within some environment.
    """
    methods: list[tuple[str, Settings, list[Group]]] = []
    for title, namesakes in split(groups, lambda group: group.title).items():
        marks = _marks(namesakes)
        methods += [(title, marks[part[0]], part) for part in split(namesakes, lambda g: identity(marks[g])).values()]  # noqa: B023
    titles, rows, parts = zip(*methods, strict=True)
    return {
        label: {group.environment: group for group in part if _has_final_return(group)}
        for label, part in zip(labels_of(list(titles), list(rows)), parts, strict=True)
    }


def _marks(namesakes: list[Group]) -> dict[Group, Settings]:
    """What sets each apart. A key that it did not type has its environment's default, which is no mark."""
    parts = split(namesakes, lambda group: group.environment).values()
    varied = dict.fromkeys(key for part in parts for key in differing_keys([group.values for group in part]))
    marks = {group: {key: group.values[key] for key in varied if key in group.typed} for group in namesakes}
    # Config files can set groups apart too.
    untyped: dict[str, None] = {}
    for alike in split(namesakes, lambda group: (group.environment, identity(marks[group]))).values():
        untyped |= dict.fromkeys(further_keys([group.values for group in alike], []))
    return {g: marks[g] | {key: g.values[key] for key in untyped if key in g.values} for g in namesakes}


def _has_final_return(group: Group) -> bool:
    last = group.last_values(RETURN)
    return bool(group.with_status("finished") and len(last) and np.isfinite(last).all())


def _shared_environments(methods: list[Method]) -> list[str]:
    """Of the sets that some method covers, or two share, the one that lets the most groups be compared."""
    covers: dict[frozenset[str], int] = defaultdict(int)
    for method in methods:
        covers[frozenset(method)] += 1

    def worth(environments: list[str]) -> tuple[bool, int, int]:
        count = sum(count for cover, count in covers.items() if cover.issuperset(environments))
        return count > 1, count * len(environments), len(environments)

    shared = {one & other for one in covers for other in covers}
    return max(sorted(sorted(names) for names in shared if len(names) > 1), key=worth, default=[])


def _range(groups: list[Group]) -> tuple[float, float]:
    """Early evaluations count, or the noise between methods that all solve a task would be stretched from 0 to 1."""
    curves = [record.curves[RETURN].values for group in groups for record in group.counted if RETURN in record.curves]
    returns = np.concatenate([*curves, *(group.last_values(RETURN) for group in groups)])
    returns = returns[np.isfinite(returns)]
    return float(returns.min()), float(returns.max())


def _listed(names: set[str]) -> str:
    return textwrap.shorten(", ".join(sorted(names)), 300, placeholder=" …")
