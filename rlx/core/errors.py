"""Mistakes that a user can fix. The command line shows them without a traceback."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path


class UsageError(Exception):
    """The message names the cause and the fix, in a line or two."""


class Halted(UsageError):
    """Something outside rlx has failed. The work so far is whole, so a run saves itself before it stops."""


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """A sentence that offers the nearest option or, when none is near, lists a few."""
    by_lower_case = {option.lower(): option for option in sorted(options)}
    if near := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[near[0]]}?"
    names = list(by_lower_case.values())
    return f"Choose from {', '.join(names[:20])}{', …' if len(names) > 20 else '.'}"


def missing_extra(feature: str, extra: str) -> UsageError:
    return UsageError(
        f"{feature} needs the {extra} extra. In the rlx checkout, run scripts/setup {extra}, "
        f'or pip install ".[{extra}]"' + ", with swig installed" * (extra == "box2d")
    )


def describe(error: BaseException) -> str:
    """An exception in one line, with the place that raised it."""
    text = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    frames = traceback.extract_tb(error.__traceback__)
    if not frames or Path(frames[-1].filename).is_relative_to(Path(__file__).parent.parent):
        return text[:300]  # A line of rlx's own would tell a user nothing.
    return f"{text[:300]} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
