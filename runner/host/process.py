"""Sets up how one of our processes handles signals and its standard streams, and how it exits."""

from __future__ import annotations

import ctypes
import errno
import io
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

from runner.core.errors import Stopped, StorageError, UsageError

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_CLOSED = (errno.EPIPE, errno.EBADF, errno.ECONNRESET)
_BAD_PATH = (errno.ENAMETOOLONG, errno.ELOOP, errno.ENOTDIR)


def run_to_exit(main: Callable[[], int]) -> NoReturn:
    """Runs `main` with Ctrl-C and SIGTERM turned into `Stopped`, and exits with the status that it returns."""
    for number in _STOPPING:
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # nohup stays in force
            signal.signal(number, _stop)
    # A standard stream that is closed gets /dev/null. Otherwise the next file that we open would take its number.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    output, errors = _Stream(1), _Stream(2)
    sys.stdout, sys.stderr = output.as_text(sys.stdout), errors.as_text(sys.stderr)
    status = main()
    for stream, name, other in ((output, "output", sys.stderr), (errors, "error", sys.stdout)):
        sys.stdout.flush()
        sys.stderr.flush()
        if stream.failure:
            print(f"error: cannot write to standard {name}: {stream.failure}.", file=other, flush=True)
            status = status or 1
    # Everything is stored by now. An orderly exit would spend most of a second tearing MLflow down, and could wait
    # for ever on a tracking server that hangs.
    os._exit(status)


def explained(error: OSError) -> UsageError | StorageError:
    """Gives a message to an OSError that no other code has caught."""
    text = f"{error.strerror}: {str(error.filename)[:300]}" if error.filename else str(error)
    return UsageError(text) if error.errno in _BAD_PATH else StorageError(text)


def end_with_parent(number: int, parent: int | None = None) -> None:
    """Has the kernel send this signal when the parent process dies.

    The kernel sends nothing if the parent has died already. Pass its pid as `parent` to cover that case too.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, number, 0, 0, 0)  # PR_SET_PDEATHSIG
    if parent not in (None, os.getppid()):
        os.kill(os.getpid(), number)


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks, where it would give them back to the kernel and then fault every page in again."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(-4, 0)  # M_MMAP_MAX
        mallopt(-1, -1)  # M_TRIM_THRESHOLD


class _Stream(io.FileIO):
    """A standard stream whose writes never raise: a closed terminal or a full log is no reason to lose a sweep."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self.failure: str | None = None
        self._terminal = self.isatty()  # writing to a terminal that was closed gives EIO

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or 0  # None means that a non-blocking stream is full for now
        except OSError as error:
            if error.errno not in _CLOSED and not self._terminal:
                self.failure = error.strerror
            return len(data)

    def as_text(self, usual: Any) -> io.TextIOWrapper:
        encoding = getattr(usual, "encoding", "utf-8")
        return io.TextIOWrapper(io.BufferedWriter(self), encoding, "replace", line_buffering=True)


def _stop(number: int, frame: FrameType | None) -> None:
    for stopping in _STOPPING:
        signal.signal(stopping, signal.SIG_IGN)  # winding up is brief, and a second Ctrl-C must not cut it short
    raise Stopped(number)
