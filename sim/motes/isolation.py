"""Runs an object in a process of its own, so that an image that crashes or hangs takes only that with it.

The parent sends a method's name and arguments over a socket pair, and gets back a result or an exception. The
two also share 16 bytes of memory, in which the child notes which mote is running and the simulated time.

    the child crashes      the socket closes, and the shared bytes name the mote
    a mote hangs           the shared bytes stay the same for `hang_s`, and the parent kills the child
    the parent is killed   the child's standard input closes, and a thread removes the folder and exits

This contains accidents. It is no sandbox: an image runs with the user's rights.
"""

import gc
import mmap
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...common.errors import TagloomError

RUNNING, NOW_US = 0, 1
"""Places in `whereabouts`. `RUNNING` is a mote's index plus one while its code runs, or else 0."""
_WHEREABOUTS_BYTES = 16
# Chosen: how many times the parent looks at the shared bytes within `hang_s`.
_LOOKS = 20
# Chosen: new objects between two searches for cycles. Python's 700 would cost a twentieth of a run.
_GC_OBJECTS = 100_000


class ProcessContext(NamedTuple):
    """What the isolated object is given first."""

    folder: Path
    """Removed with the process."""
    whereabouts: memoryview
    """Shared with the parent, who reads it when things go wrong."""


class Isolated:
    """Holds `factory(context, *arguments)`. `suspects` names each mote and its image, for the message."""

    def __init__(
        self, factory: Callable[..., object], arguments: tuple, suspects: Sequence[str], hang_s: float
    ) -> None:
        self._suspects, self._hang_s = suspects, hang_s
        self._folder = tempfile.TemporaryDirectory(prefix="tagloom-motes-")
        shared = Path(self._folder.name, "whereabouts")
        shared.write_bytes(bytes(_WHEREABOUTS_BYTES))
        self._whereabouts = _share(shared)
        near, far = socket.socketpair()
        with far:
            # A session of its own keeps Ctrl-C to the parent, and what an image prints stays out of results.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(far.fileno()), str(shared)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[far.fileno()],
                start_new_session=True,
            )
        self._connection = Connection(near.detach())
        try:
            self._ask((factory, arguments))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, method: str, *arguments: object) -> Any:
        return self._ask((method, arguments))

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._connection.close()
        self._folder.cleanup()

    def _ask(self, request: tuple) -> Any:
        try:
            self._connection.send(request)
            self._await_answer()
            error, result = self._connection.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise self._failure(f"crashed ({cause})") from None
        if error is not None:
            raise error
        return result

    def _await_answer(self) -> None:
        """Looks are counted, and not seconds, so that a machine that has been suspended raises no alarm."""
        seen, looks = None, 0
        while not self._connection.poll(self._hang_s / _LOOKS):
            now = self._whereabouts.tolist()
            seen, looks = now, looks + 1 if now == seen and now[RUNNING] else 0
            if looks == _LOOKS:
                self._process.kill()
                raise self._failure(f"hung (no return in {self._hang_s:g} s, which is firmware.hang_s)")

    def _failure(self, what: str) -> TagloomError:
        running, now_us = self._whereabouts
        who = self._suspects[running - 1] if running else "the process that runs the motes"
        return TagloomError(f"{who} {what} at {now_us / 1e6:.3f} s of the simulation")


def _share(path: Path) -> memoryview:
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), _WHEREABOUTS_BYTES)).cast("q")


def _follow_parent(folder: Path) -> None:
    """End when the parent has been killed, even from within a mote's endless loop."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _serve(connection: Connection, shared: Path) -> None:
    context, held = ProcessContext(shared.parent, _share(shared)), None
    follower = threading.Thread(target=_follow_parent, args=(context.folder,), daemon=True)
    follower.start()
    gc.disable()  # until all is loaded: searching the libraries' objects would take a tenth of a short run
    while True:
        try:
            name, arguments = connection.recv()
            try:
                if held is None:
                    held, answer = name(context, *arguments), (None, None)
                    gc.freeze()
                    gc.set_threshold(_GC_OBJECTS)
                    gc.enable()
                else:
                    answer = None, getattr(held, name)(*arguments)
            except Exception as error:
                error.add_note("".join(traceback.format_tb(error.__traceback__)))
                answer = error, None
            connection.send(answer)
        except (EOFError, ConnectionError):
            follower.join()


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
