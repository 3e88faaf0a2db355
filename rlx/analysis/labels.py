"""Short labels that tell groups apart."""

from collections.abc import Sequence
from typing import Any

from rlx.analysis.groups import Group, by_environment, split
from rlx.analysis.settings import BUDGETS, Settings, differing_keys, identity
from rlx.config.schema import as_typed

_MOST_KEYS = 6


def label_groups(groups: list[Group]) -> None:
    """A name stands alone, unless groups share it. Those with none go by their algorithm."""
    for rivals in by_environment(groups).values():
        for peers in _peers(rivals):
            keys = telling_keys(peers, given=["algo"] if all(group.name is None for group in peers) else [])
            rows = [{key: group.values[key] for key in keys if key in group.values} for group in peers]
            for group, label in zip(peers, labels_of([group.title for group in peers], rows), strict=True):
                group.label = label


def _peers(rivals: list[Group]) -> list[list[Group]]:
    """The sets within which titles do not suffice."""
    algorithms = {group.title for group in rivals if group.name is None}
    return list(split(rivals, lambda group: None if group.title in algorithms else group.title).values())


def telling_keys(groups: list[Group], given: Sequence[str] = ()) -> list[str]:
    """Of the keys that differ: those that were typed, the budgets, and whatever more tells the groups apart."""
    rows = [group.values for group in groups]
    typed = {*BUDGETS, *(key for group in groups for key in group.typed)}
    differing = [key for key in differing_keys(rows) if key not in given]
    keys = [*given, *(key for key in differing if key in typed)]
    return [*keys, *further_keys(rows, keys)][len(given) :]


def further_keys(rows: list[Settings], given: Sequence[str]) -> list[str]:
    """Few keys that, with those given, tell the rows apart."""
    keys = list(given)

    def count_apart(*more: str) -> int:
        return len({identity(row, [*keys, *more]) for row in rows})

    apart = count_apart()
    for key in differing_keys(rows):
        if apart < len(rows) and (count := count_apart(key)) > apart:
            keys.append(key)
            apart = count
    return keys[len(given) :]


def labels_of(titles: list[str], rows: list[Settings]) -> list[str]:
    """Each title with its `key=value`s. The long numbers that a search draws are rounded, as long as they differ."""
    if any(len(row) > _MOST_KEYS for row in rows):
        rows = _with_fewest_keys(titles, rows)
    texts = {key: short_texts([row[key] for row in rows if key in row]) for key in {key for row in rows for key in row}}
    return [
        " ".join([title, *(f"{key}={texts[key][repr(row[key])]}" for key in row if _adds_to(title, key, row[key]))])
        for title, row in zip(titles, rows, strict=True)
    ]


def _with_fewest_keys(titles: list[str], rows: list[Settings]) -> list[Settings]:
    namesakes = split(zip(titles, rows, strict=True), lambda pair: pair[0])
    keys = {title: further_keys([row for _, row in pairs], []) for title, pairs in namesakes.items()}
    return [{key: row[key] for key in keys[title] if key in row} for title, row in zip(titles, rows, strict=True)]


def _adds_to(title: str, key: str, value: Any) -> bool:
    return key != "name" and (key, value) != ("algo", title)


def short_texts(values: list[Any]) -> dict[str, str]:
    """By each value's repr."""
    exact = {repr(value): as_typed(value) for value in values}
    long = {repr(value): value for value in values if isinstance(value, float) and len(repr(value)) > 12}
    for digits in range(3, 12):
        texts = exact | {key: f"{value:.{digits}g}" for key, value in long.items()}
        if len(set(texts.values())) == len(texts):
            return texts
    return exact
