"""Collects what a child process prints. Only the start and the end are kept, so endless output fills nothing up."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import threading
import time

from runner.core.errors import StorageError

END_BYTES = 2**23  # this much is kept of the start, and as much of the end
PIPE_BYTES = 2**18
PAUSE_S = 0.01  # waking for every line would take a core from whatever is being timed


class Capture:
    """Give `descriptor` to the child as its output, and then close it in this process."""

    def __init__(self) -> None:
        try:
            self._source, self.descriptor = os.pipe()
        except OSError as error:
            raise StorageError(f"cannot start a worker: {error.strerror}. Raise `ulimit -n`.") from error
        os.set_blocking(self._source, False)
        with contextlib.suppress(OSError, AttributeError):  # only Linux has it
            fcntl.fcntl(self._source, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self._head, self._tail, self._total = bytearray(), bytearray(), 0
        self._lock, self._open = threading.Lock(), True
        threading.Thread(target=self._follow, name="capture", daemon=True).start()

    def contents(self) -> bytes:
        self._drain()
        with self._lock:
            left_out = self._total - len(self._head) - len(self._tail)
            gap = f"\n[{left_out:,} bytes left out]\n".encode() if left_out else b""
            return b"".join([self._head, gap, self._tail])

    def clear(self) -> None:
        with self._lock:
            self._head, self._tail, self._total = bytearray(), bytearray(), 0

    def _follow(self) -> None:
        waiting = select.poll()
        waiting.register(self._source, select.POLLIN)
        while self._open:
            waiting.poll()
            if self._drain() < PIPE_BYTES // 8 and self._open:
                time.sleep(PAUSE_S)
        os.close(self._source)

    def _drain(self) -> int:
        with self._lock, contextlib.suppress(BlockingIOError):
            data = os.read(self._source, PIPE_BYTES) if self._open else b""
            room = END_BYTES - len(self._head)
            self._head += data[:room]
            self._tail += data[room:]
            del self._tail[:-END_BYTES]
            self._total, self._open = self._total + len(data), bool(data)
            return len(data)
        return 0
