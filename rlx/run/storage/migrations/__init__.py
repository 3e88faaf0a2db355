"""Brings what an earlier release stored up to today's format, in memory, one format at a time.

Each file states its own format, so a run that is half rewritten still opens. The module `format_N` turns format N
into N + 1, with a function for each kind of file that changed.
"""

from pathlib import Path
from typing import Any, Literal

from rlx.core.errors import UsageError
from rlx.run.storage.migrations import format_1

Kind = Literal["config", "sweep", "checkpoint", "policy"]

_STEPS = (format_1,)
FORMAT = len(_STEPS) + 1


def migrate(kind: Kind, content: Any, found: Any, path: Path) -> Any:
    if found not in range(1, FORMAT + 1):
        raise UsageError(f"{path} has format {found}, and this rlx reads up to format {FORMAT}. Upgrade rlx.")
    for step in _STEPS[found - 1 :]:
        if change := getattr(step, kind, None):
            change(content)
    return content
