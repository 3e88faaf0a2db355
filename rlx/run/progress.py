"""A progress bar on a terminal, and plain lines anywhere else."""

import logging
import sys
import time

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10
_BAR = "{percentage:3.0f}%|{bar}| {desc}"


class Progress(logging.Handler):
    """Also prints log messages, so that they do not tear the bar."""

    def __init__(self, *, quiet: bool = False) -> None:
        super().__init__(logging.WARNING)
        self._quiet = quiet
        self._bar: tqdm[None] | None = None  # type: ignore[type-var]
        self._start: tuple[float, int, float] | None = None
        self._next_showing = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if not self._quiet and not record.exc_info:
            tqdm.write(record.getMessage(), sys.stderr)

    def announce(self, text: str) -> None:
        if not self._quiet:
            print(text, file=sys.stderr)

    def is_due(self) -> bool:
        return not self._quiet and time.monotonic() >= self._next_showing

    def show(self, steps: int, seeds: int, fraction: float, latest_return: float | None) -> None:
        now, on_terminal = time.monotonic(), sys.stderr.isatty()
        self._next_showing = now + (0.2 if on_terminal else _SECONDS_BETWEEN_LINES)
        if self._start is None:
            self._start = now, steps, fraction
            return
        start_time, start_steps, start_fraction = self._start
        elapsed, gained = now - start_time, fraction - start_fraction
        fields = [
            f"step {steps:,}",
            f"{seeds * (steps - start_steps) / elapsed:,.0f} steps/s",
            f"{tqdm.format_interval(elapsed * (1 - fraction) / gained) if gained else '?'} left",
            f"return {'?' if latest_return is None else format(latest_return, '.1f')}",
        ]
        if not on_terminal:
            print(f"{fraction:4.0%}  " + "  ".join(fields), file=sys.stderr, flush=True)
            return
        if self._bar is None:
            self._bar = tqdm(total=1, bar_format=_BAR, dynamic_ncols=True, leave=False)
        self._bar.n = fraction
        self._bar.set_description_str("  ".join(fields))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        super().close()
