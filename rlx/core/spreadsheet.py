"""CSV files that people open in spreadsheets."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run such a cell as a formula. A whole number is safe as it is."""
    return "'" + cell if isinstance(cell, str) and re.match(r"\s*[=+\-@](?!\d+$)", cell) else cell
