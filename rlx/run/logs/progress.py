"""A progress bar on a terminal, and plain lines anywhere else."""

import logging
import sys
import time
from typing import Any, NamedTuple

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_FRAMES = 0.2
_BAR = "{percentage:3.0f}%|{bar}| {desc}"


class Status(NamedTuple):
    fraction: float
    step: int | None  # Of each seed. A sweep has none.
    total_steps: int
    latest_return: float | None
    stage: str | None = None  # Where stages differ in speed, it is shown instead of the time left.


class Progress(logging.Handler):
    """Shows nothing. It is a log handler so that a subclass can print warnings without tearing its bar."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        if not record.exc_info:
            self.say(record.getMessage())

    def say(self, text: str) -> None:
        pass

    def is_due(self) -> bool:
        return False

    def show(self, status: Status) -> None:
        pass


class TerminalProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._bar: Any = None
        self._first: tuple[float, Status] | None = None
        self._next_showing = 0.0

    def say(self, text: str) -> None:
        tqdm.write(text, sys.stderr)

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_showing

    def show(self, status: Status) -> None:
        now, on_terminal = time.monotonic(), sys.stderr.isatty()
        self._next_showing = now + (_SECONDS_BETWEEN_FRAMES if on_terminal else _SECONDS_BETWEEN_LINES)
        if self._first is None:
            self._first = now, status
            return
        text = _describe(status, self._first[1], now - self._first[0])
        if not on_terminal:
            print(f"{status.fraction:4.0%}  {text}", file=sys.stderr, flush=True)
            return
        if self._bar is None:
            self._bar = tqdm(total=1, bar_format=_BAR, dynamic_ncols=True, leave=False)
        self._bar.n = status.fraction
        self._bar.set_description_str(text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        super().close()


def _describe(status: Status, earlier: Status, seconds: float) -> str:
    gained = status.fraction - earlier.fraction
    left = tqdm.format_interval(seconds * (1 - status.fraction) / gained) if gained > 0 else "?"
    fields = [
        None if status.step is None else f"step {status.step:,}",
        f"{(status.total_steps - earlier.total_steps) / seconds:,.0f} steps/s",
        status.stage or f"{left} left",
        None if status.latest_return is None else f"return {status.latest_return:.1f}",
    ]
    return "  ".join(filter(None, fields))
