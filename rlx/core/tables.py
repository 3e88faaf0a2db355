"""Plain-text tables."""

import math
from collections.abc import Sequence


def table(header: Sequence[str], rows: Sequence[Sequence[str]], *, left: Sequence[int] = ()) -> str:
    """Columns are aligned right, but for those whose numbers are in `left`."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column in left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in (header, *rows)
    )


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:.2f}" if value == 0 or 0.1 <= abs(value) < 1e7 else f"{value:.2g}"


def interval(low: float | None, high: float | None) -> str:
    return "-" if low is None or math.isnan(low) else f"[{number(low)}, {number(high)}]"
