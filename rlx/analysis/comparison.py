"""Compares runs: a table, a CSV, figures, and the aggregates as TensorBoard runs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlx.analysis.atari_scores import human_normalised
from rlx.analysis.figures import draw_figures
from rlx.analysis.groups import Group, by_environment, caveats, differing_keys, group_records
from rlx.analysis.records import read_records
from rlx.analysis.style import COLOURS
from rlx.config.schema import as_typed
from rlx.core.spreadsheet import write_csv
from rlx.run.logs.events import EventFile
from rlx.run.storage.folder import check_unused, create_folder, safe_name

FINAL_TAGS = {
    "return": "eval/return",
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


def compare(paths: Sequence[Path], out: str | None = None) -> Comparison:
    check_unused(out, option="--out ")
    records, notes = read_records(paths)
    groups = group_records(records)
    notes += caveats(groups)
    folder = create_folder(out, "comparison")

    keys, rows = differing_keys(groups), []
    for environment, rivals in by_environment(groups).items():
        table = [(group, _row(group, keys)) for group in rivals]
        table.sort(key=lambda entry: math.inf if entry[1]["return"] is None else -entry[1]["return"])
        rows += [row for _, row in table]
        scored = [group for group, _ in table if group.counted]
        if len(scored) > len(COLOURS):
            notes.append(f"{environment}: the figures show the best {len(COLOURS)} of {len(scored)} groups.")
        drawn = sorted(scored[: len(COLOURS)], key=lambda group: group.label)
        units = {group.config.unit for group in drawn}
        for unit in units:  # Sweeps, episodes and steps cannot share an axis.
            place = folder / safe_name(environment) / (f"by_{unit}" if len(units) > 1 else "")
            draw_figures(environment, [group for group in drawn if group.config.unit == unit], place)
        for rank, group in enumerate(scored, start=1):
            _write_events(group, folder / "tensorboard" / safe_name(environment) / safe_name(f"{rank}_{group.label}"))
    write_csv(folder / "summary.csv", rows[0], (row.values() for row in rows))
    (folder / "notes.txt").write_text("".join(note + "\n" for note in notes), "utf-8")
    return Comparison(folder, rows, notes)


def _row(group: Group, keys: list[str]) -> dict[str, Any]:
    row: dict[str, Any] = {
        "environment": group.environment,
        "label": group.label,
        "seeds": len(group.counted),
        "seeds_started": len(group.records),
        "unit": group.config.unit,
        "steps_done": min((record.steps for record in group.counted), default=0),
    }
    for name, tag in FINAL_TAGS.items():
        numbers = [None if math.isnan(part) else float(part) for part in group.final(tag) or [math.nan] * 3]
        row |= dict(zip((name, f"{name}_low", f"{name}_high"), numbers, strict=True))
    game = group.config.env.get("game")
    for end in ("", "_low", "_high"):
        score = row[f"return{end}"]
        row[f"human_normalised{end}"] = human_normalised(game, score) if game and score is not None else None
    settings = {key: group.settings.get(key) for key in keys}
    return row | {key: as_typed(value) if isinstance(value, list) else value for key, value in settings.items()}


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
