"""Turns Ctrl-C and SIGTERM into a request, which the loop answers where its state is whole."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class Interrupted(Exception):
    pass


class Interrupts:
    def __init__(self) -> None:
        self.received: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM]
            # On Slurm, submitit listens for this one: it warns of a pre-emption or of the time limit.
            if hasattr(signal, "SIGUSR2") and callable(signal.getsignal(signal.SIGUSR2)):
                numbers.append(signal.SIGUSR2)
            self._previous = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def check(self) -> None:
        if self.received is not None:
            raise Interrupted

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT == self.received:
            raise KeyboardInterrupt  # A second Ctrl-C, as for an environment that hangs.
        if self.received in (None, signal.SIGTERM):
            self.received = number
