"""Compares runs: a table, a CSV, figures, and the aggregates as TensorBoard runs."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlx.analysis.aggregate import Aggregate, aggregate
from rlx.analysis.atari_scores import human_normalised
from rlx.analysis.caveats import caveats
from rlx.analysis.differences import differences
from rlx.analysis.figures import draw_figures
from rlx.analysis.groups import RETURN, Group, by_environment, group_records, split
from rlx.analysis.labels import label_groups
from rlx.analysis.records import SeedRecord, read_records
from rlx.analysis.score_figures import MOST_METHODS, draw_aggregate, draw_swept_number
from rlx.analysis.settings import as_cell, differing_keys
from rlx.analysis.statistics import Estimate
from rlx.analysis.style import COLOURS
from rlx.analysis.swept import swept_numbers
from rlx.core.errors import UsageError, did_you_mean
from rlx.core.spreadsheet import write_csv
from rlx.run.logs.events import EventFile
from rlx.run.storage.folder import check_unused, create_folder, safe_name

FINAL_TAGS = {
    "return": RETURN,
    "td_error": "train/td_error",
    "predicted": "value/predicted",
    "realised": "value/realised",
    "overestimation": "value/overestimation",
    "value_error": "value/error",
}


@dataclass(frozen=True)
class Comparison:
    path: Path
    rows: list[dict[str, Any]]  # As in summary.csv: by environment, and best first.
    notes: list[str]
    metrics: dict[str, str]  # The column of each tag that was asked for.
    differences: dict[str, list[tuple[str, str]]]  # By environment.
    aggregate: Aggregate | None
    groups: list[Group]


def compare(paths: Sequence[Path], out: str | None = None, metrics: Sequence[str] = ()) -> Comparison:
    check_unused(out, option="--out ")
    records, notes = read_records(paths)
    columns = _columns_of(metrics, records)
    label_groups(groups := group_records(records))
    overall, omissions = aggregate(groups)
    notes += [*omissions, *caveats(groups)]
    folder = create_folder(out, "comparison")

    keys = differing_keys([group.values for group in groups])
    tags = FINAL_TAGS | {column: tag for tag, column in columns.items()}
    rows, differing = [], {}
    for environment, rivals in by_environment(groups).items():
        table = [(group, _row(group, tags, keys)) for group in rivals]
        table.sort(key=lambda entry: math.inf if entry[1]["return"] is None else -entry[1]["return"])
        rows += [row for _, row in table]
        ranked = [group for group, _ in table]
        differing[environment] = differences(ranked)
        scored = [group for group in ranked if group.counted]
        notes += _draw(environment, scored, list(columns), folder / safe_name(environment))
        for rank, group in enumerate(scored, start=1):
            _write_events(group, folder / "tensorboard" / safe_name(environment) / safe_name(f"{rank}_{group.label}"))
    if overall:
        notes += _write_aggregate(overall, folder)
    write_csv(folder / "summary.csv", rows[0], (row.values() for row in rows))
    (folder / "notes.txt").write_text("".join(note + "\n" for note in notes), "utf-8")
    return Comparison(folder, rows, notes, columns, differing, overall, groups)


def _columns_of(metrics: Sequence[str], records: list[SeedRecord]) -> dict[str, str]:
    """A tag with no section, which could be taken for another column or for a formula, is given one."""
    logged = {tag for record in records for tag in record.curves}
    for tag in metrics:
        if tag not in logged:
            alike = {known for known in logged if known.endswith(f"/{tag}")}
            hint = did_you_mean(tag, alike or logged) if logged else "They have logged nothing yet."
            raise UsageError(f"None of these runs has the tag {tag!r}. {hint}")
    return {tag: tag if re.match(r"\w+/", tag) else f"metric/{tag}" for tag in metrics}


def _draw(environment: str, ranked: list[Group], metrics: list[str], folder: Path) -> Iterator[str]:
    """Yields a note where a figure cannot hold all groups."""
    if len(ranked) > len(COLOURS):
        yield f"{environment}: the curves show the best {len(COLOURS)} of {len(ranked)} groups."
    units = split(sorted(ranked[: len(COLOURS)], key=lambda group: group.label), lambda group: group.config.unit)
    for unit, groups in units.items():  # Sweeps, episodes and steps cannot share an axis.
        draw_figures(environment, groups, metrics, folder / (f"by_{unit}" if len(units) > 1 else ""))
    for number in swept_numbers(ranked):
        draw_swept_number(environment, number, metrics, folder / safe_name(f"against_{number.key}"))


def _write_aggregate(overall: Aggregate, folder: Path) -> Iterator[str]:
    rows = [
        {"label": score.label, "measure": overall.measure, "environments": len(overall.ranges), "seeds": score.seeds}
        | _cells("score", score.estimate)
        for score in overall.scores
    ]
    write_csv(folder / "aggregate.csv", rows[0], (row.values() for row in rows))
    draw_aggregate(overall, folder / "aggregate")
    if len(rows) > MOST_METHODS:
        yield f"The aggregate's figure shows the best {MOST_METHODS} of {len(rows)} methods."


def _cells(column: str, estimate: Estimate | None) -> dict[str, Any]:
    numbers = [None if math.isnan(part) else float(part) for part in estimate or [math.nan] * 3]
    return dict(zip((column, f"{column}_low", f"{column}_high"), numbers, strict=True))


def _row(group: Group, tags: dict[str, str], keys: list[str]) -> dict[str, Any]:
    row: dict[str, Any] = {
        "environment": group.environment,
        "label": group.label,
        "seeds": len(group.counted),
        "seeds_started": len(group.records),
        "unit": group.config.unit,
        "steps_done": min((record.steps for record in group.counted), default=0),
    }
    for column, tag in tags.items():
        row |= _cells(column, group.final(tag))
    game = group.config.env.get("game")
    for end in ("", "_low", "_high"):
        score = row[f"return{end}"]
        row[f"human_normalised{end}"] = human_normalised(game, score) if game and score is not None else None
    return row | {key: as_cell(group.values.get(key)) for key in keys} | {"name": group.name}


def _write_events(group: Group, folder: Path) -> None:
    by_step: dict[int, dict[str, float]] = defaultdict(dict)
    for tag in group.counted[0].curves:
        if not tag.startswith("perf/") and (curve := group.aggregate(tag)):
            steps, (value, low, high) = curve
            lines = {tag: value} | ({f"ci_low/{tag}": low, f"ci_high/{tag}": high} if len(group.counted) > 1 else {})
            for name, values in lines.items():
                for step, number in zip(steps.tolist(), values.tolist(), strict=True):
                    by_step[step][name] = number
    folder.mkdir(parents=True)
    events = EventFile(folder, group.config.names | group.settings | {"seeds": len(group.counted)})
    events.add(dict(sorted(by_step.items())))
