"""An object that lives in a process of its own.

It is not multiprocessing, whose children would run a user's script again from the top.
"""

import faulthandler
import os
import pickle
import re
import select
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

from rlx.core.errors import describe
from rlx.core.shared_arrays import new_memory_file

IS_SUPPORTED = os.name == "posix"

_SECONDS_TO_CLOSE = 5
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Died(Exception):
    """The message says how and where, and completes a sentence about the process."""


class Hung(Died):
    pass


class Remote:
    """Each `send` is followed by one `receive`. The process ends when this one does, however that happens."""

    def __init__(self, make: Callable[[int], Any], shared_file: int) -> None:
        """The object is `make(shared_file)`, a descriptor that both processes then have."""
        self._connection, theirs = Pipe()
        self._stack_file = new_memory_file()  # For the stack of a crash or a hang.
        self._is_busy = False
        descriptors = theirs.fileno(), shared_file, self._stack_file
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as remote; remote._serve{descriptors}"],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                process_group=0,  # Ctrl-C is for the parent to answer.
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)},
            )
        self._poller = select.poll()
        self._poller.register(self._connection, select.POLLIN)
        self._connection.send(make)

    def send(self, method: str, *arguments: Any) -> None:
        self._is_busy = True
        try:
            self._connection.send_bytes(pickle.dumps((method, arguments)))
        except ConnectionError:
            return  # `receive` then says why.

    def receive(self, timeout: float) -> Any:
        """Raises what the method raised."""
        try:
            self._wait(timeout)
            answer = pickle.loads(self._connection.recv_bytes())
        except EOFError, ConnectionError:
            raise Died(self._how_it_ended() + self._place()) from None
        self._is_busy = False
        if isinstance(answer, _Raised):
            answer.raise_again()
        return answer

    def hang_up(self) -> None:
        """Asks the process to end, which `close` waits for."""
        self._connection.close()

    def close(self) -> None:
        self.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if self._is_busy else _SECONDS_TO_CLOSE)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # With any simulator that it has started.
        self._process.wait()
        os.close(self._stack_file)

    def _wait(self, timeout: float) -> None:
        waited = 0.0  # It is counted in slices, so that time spent suspended is left out.
        while not self._poller.poll(1000 * (seconds := min(timeout, 1))):
            if self._process.poll() is not None:  # A child of its own holds the socket open.
                raise EOFError
            if (waited := waited + seconds) >= timeout:
                self._process.send_signal(signal.SIGUSR1)  # It writes its stack, and ends.
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(1)
                raise Hung(f"gave no answer in {timeout:.3g} s{self._place()}")

    def _how_it_ended(self) -> str:
        try:
            status = self._process.wait(_SECONDS_TO_CLOSE)
        except subprocess.TimeoutExpired:
            return "closed its connection"
        if status == -signal.SIGKILL:
            return "was killed by SIGKILL, as happens when memory runs out"
        return f"ended with status {status}" if status >= 0 else f"crashed: {signal.strsignal(-status)}"

    def _place(self) -> str:
        frame = re.search(r'File "(.+)", line (\d+)', os.pread(self._stack_file, 4096, 0).decode(errors="replace"))
        return f" ({Path(frame[1]).name}, line {frame[2]})" if frame else ""


class _Raised(NamedTuple):
    """An exception on its way to the parent. Pickle would drop its traceback, and cannot hold every exception."""

    pickled: bytes
    summary: str
    stack: str
    file: str
    line: int

    @classmethod
    def of(cls, error: BaseException) -> _Raised:
        pickled, last = b"", traceback.extract_tb(error.__traceback__)[-1]
        with suppress(Exception):
            pickled = pickle.dumps(error)
        stack = "".join(traceback.format_exception(error))
        return cls(pickled, describe(error.with_traceback(None)), stack, last.filename, last.lineno or 1)

    def raise_again(self) -> None:
        error: BaseException = RuntimeError(self.summary)
        with suppress(Exception):
            error = pickle.loads(self.pickled)
        error.__cause__ = RuntimeError(f"In a worker process:\n{self.stack}")
        # The last frame has the file and line of the original, so that messages name the user's code.
        code = _raise.__code__.replace(co_filename=self.file, co_firstlineno=max(self.line - 1, 1))
        FunctionType(code, {})(error)


def _raise(error: BaseException) -> None:
    raise error


def _serve(socket: int, shared_file: int, stack_file: int) -> None:
    for descriptor in (socket, shared_file, stack_file):
        os.set_inheritable(descriptor, False)
    # A scheduler sends these to every process. The parent then saves, and needs this one for a moment more.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    faulthandler.enable(stack_file, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stack_file, all_threads=False, chain=True)
    threading.Thread(target=_end_after_parent, args=[os.getppid()], daemon=True).start()

    connection = Connection(socket)
    with suppress(EOFError, ConnectionError):
        served = connection.recv()(shared_file)
        try:
            while True:
                method, arguments = pickle.loads(connection.recv_bytes())
                try:
                    answer = getattr(served, method)(*arguments)
                except (Exception, SystemExit) as error:
                    answer = _Raised.of(error)
                connection.send_bytes(pickle.dumps(answer))
        finally:
            served.close()


def _end_after_parent(parent: int) -> None:
    """For a call that hangs, and so never sees the socket close."""
    while os.getppid() == parent:
        time.sleep(1)
    time.sleep(_SECONDS_TO_CLOSE)
    os.killpg(os.getpid(), signal.SIGKILL)
