"""metrics.csv, which people open in editors and spreadsheets, and save again."""

import csv
from pathlib import Path

from rlx.core.errors import UsageError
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


def _is_whole(row: list[str], header: list[str]) -> bool:
    try:
        int(row[0]), int(row[1]), float(row[3])
    except ValueError, IndexError:
        return False
    return len(row) == len(header)


def write_rows(path: Path, header: list[str], rows: list[list[str]]) -> None:
    with replacing(path) as file:
        file.write("".join(",".join(row) + "\n" for row in (header, *rows)).encode())
