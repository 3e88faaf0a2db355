"""metrics.csv, which people open in editors and spreadsheets, and save again."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.run.storage.archive import replacing

HEADER = ["seed", "step", "tag", "value"]
HEADER_OF_MEANS = ["seeds", "step", "tag", "value", "standard_error"]


def read_rows(path: Path, header: list[str]) -> list[list[str]]:
    """The rows that are whole, however the file was saved. The last may be cut short, by a run that was killed."""
    text = path.read_text("utf-8-sig", "replace") if path.exists() else ""
    found, *rows = [row for row in csv.reader(text.splitlines()) if any(map(str.strip, row))] or [header]
    if rows and not text.endswith("\n") and not _is_whole(rows[-1], header):
        rows.pop()
    if [name.strip().lower() for name in found] != header:
        raise UsageError(f"{path} must start with the line {','.join(header)}. Save it again, with commas.")
    for row in rows:
        if not _is_whole(row, header):
            raise UsageError(f"{path} is damaged: it has the row {','.join(row)[:80]!r}. Mend or remove that.")
    return rows


def read_columns(path: Path, header: list[str]) -> dict[str, dict[str, Array]]:
    """For each tag, its other columns by their names, in the order of the steps."""
    rows_by_tag = defaultdict(list)
    for row in read_rows(path, header):
        rows_by_tag[row.pop(2)].append(list(map(float, row)))
    names = [name for name in header if name != "tag"]
    tables = {tag: np.array(sorted(rows, key=lambda row: row[1])).T.copy() for tag, rows in rows_by_tag.items()}
    return {tag: dict(zip(names, table, strict=True)) for tag, table in tables.items()}


def _is_whole(row: list[str], header: list[str]) -> bool:
    try:
        int(row[0]), int(row[1]), float(row[3]), float(row[-1])
    except ValueError, IndexError:
        return False
    return len(row) == len(header)


def write_rows(path: Path, header: list[str], rows: list[list[str]]) -> None:
    with replacing(path) as file:
        file.write("".join(",".join(row) + "\n" for row in (header, *rows)).encode())
