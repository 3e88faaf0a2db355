"""Lists, in words, every setting that differs between the rows of a table."""

from itertools import groupby

from rlx.analysis.groups import Group, split
from rlx.analysis.labels import short_texts
from rlx.analysis.settings import differing_keys

_MOST_VALUES = 8
_LONGEST_TITLES = 24


def differences(ranked: list[Group]) -> list[tuple[str, str]]:
    """Each key with its values and who has them. Keys that only some groups have, all alike, share a line."""
    lines, own = [], []
    for key in differing_keys([group.settings for group in ranked]):
        if key == "name":
            continue
        having = [group for group in ranked if key in group.settings]
        texts = short_texts([group.settings[key] for group in having])
        holders = split(having, lambda group: texts[repr(group.settings[key])])  # noqa: B023
        if len(holders) == 1:
            own.append((_who(having, ranked), f"{key}={next(iter(holders))}"))
            continue
        values = [f"{text} ({_who(groups, ranked)})" for text, groups in list(holders.items())[:_MOST_VALUES]]
        more = [f"and {len(holders) - len(values)} more in summary.csv"] if len(holders) > len(values) else []
        lines.append((key, ", ".join(values + more)))
    shared = split(own, lambda entry: entry[0])
    return lines + [(f"only {who}", " ".join(text for _, text in entries)) for who, entries in shared.items()]


def _who(groups: list[Group], ranked: list[Group]) -> str:
    """Their titles, if those are short and no other group has one of them, or else their rows."""
    titles, members = dict.fromkeys(group.title for group in groups), set(groups)
    listed = ", ".join(titles)
    if len(listed) <= _LONGEST_TITLES and all(group in members for group in ranked if group.title in titles):
        return listed
    rows = [row for row, group in enumerate(ranked, start=1) if group in members]
    spans = [[row for _, row in span] for _, span in groupby(enumerate(rows), lambda pair: pair[1] - pair[0])]
    texts = [f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans]
    return "#" + ",".join(texts) if len(texts) <= _MOST_VALUES else f"{len(rows)} rows"
