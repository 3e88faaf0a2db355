"""An object that lives in a process of its own.

It is not multiprocessing, whose children would run a user's script again from the top.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from rlx.core.errors import UsageError

_SECONDS_TO_CLOSE = 5


class Remote:
    """Each `send` is followed by one `receive`. The process ends when this one does, however that happens."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path), "OMP_NUM_THREADS": "1"},
        )
        self.send(make, *arguments)

    def send(self, method: Any, *arguments: Any) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `receive` then says so.
            _write(self._process.stdin, (method, arguments))

    def receive(self) -> Any:
        assert self._process.stdout
        try:
            result, error = pickle.load(self._process.stdout)
        except EOFError, pickle.UnpicklingError:
            raise UsageError(
                f"A process that steps the environment ended, with status {self._process.wait()}. "
                "The last checkpoint is intact; go on with rlx resume."
            ) from None
        if isinstance(error, UsageError):
            raise error
        if error:
            raise RuntimeError(f"A process that steps the environment met an error:\n{error}")
        return result

    def close(self) -> None:
        try:
            self._process.communicate(timeout=_SECONDS_TO_CLOSE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _write(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve() -> None:
    # These ask the parent to save and stop, which needs this process for a moment more.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # Whatever the object prints goes with the errors, and not among the answers.
    answers, served = os.fdopen(os.dup(1), "wb"), None
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError):
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                if served is None:
                    served = method(*arguments)
                else:
                    _write(answers, (getattr(served, method)(*arguments), None))
            except UsageError as error:
                _write(answers, (None, error))
            except Exception:
                _write(answers, (None, traceback.format_exc()))
    if served is not None:
        served.close()


if __name__ == "__main__":
    _serve()
