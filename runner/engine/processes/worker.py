"""The parent's handle on one worker: it sends messages, receives them, and makes sure that the worker ends."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import time
from typing import Any, Protocol

from runner.core.result import Status
from runner.engine.observer import Observer
from runner.engine.processes.capture import Capture
from runner.worker.channel import Channel
from runner.worker.protocol import Doing, Exited, Reply, Request, RoundReport, Started

ACKNOWLEDGING_S = 10
WAKING_S = 2.0  # while the parent waits, it wakes this often to let the progress line say what for


class TaskEnded(Exception):
    """A task has ended without a time: it was skipped, was wrong or failed."""

    def __init__(self, status: Status, reason: str, log: bytes = b"", report: RoundReport | None = None) -> None:
        super().__init__(reason)
        self.status, self.reason, self.log = status, reason, log
        self.report = report or RoundReport()  # as far as the round got


class HasDescriptor(Protocol):
    def fileno(self) -> int: ...


class Worker:
    """Use it as a context manager. The process ends with the block, unless it has agreed to stay for another task."""

    def __init__(
        self, control: socket.socket, timeout_s: float, request: Request, file: HasDescriptor | None, observer: Observer
    ) -> None:
        """`control` leads to the template that is to start the worker. `file` is an open file to share with it."""
        self._timeout_s, self.deadline = timeout_s, time.monotonic() + timeout_s
        self._request, self._file = request, file  # these are sent once the worker has started
        self._stdout, self._stderr = Capture(), Capture()
        self._observer, self._traceback = observer, ""
        self.pid: int | None = None
        self.is_ending = False
        self.stays_alive = False  # it has replied, and waits for another request
        self.is_reused = False
        self.timed_out = False
        self.exit_code: int | None = None  # is set only if it exited before it had replied
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        with theirs, contextlib.suppress(OSError):  # if the template has died, `receive` finds the channel closed
            socket.send_fds(control, [b"!"], [theirs.fileno(), self._stdout.descriptor, self._stderr.descriptor])
            control.settimeout(timeout_s + ACKNOWLEDGING_S)
            control.recv(1)  # macOS may destroy a descriptor that is closed before it has been received
        os.close(self._stdout.descriptor)
        os.close(self._stderr.descriptor)

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.stays_alive:
            self.end()

    def ask_again(self, timeout_s: float, request: Request) -> None:
        self._timeout_s, self.deadline = timeout_s, time.monotonic() + timeout_s
        self._request, self.stays_alive, self.is_reused = request, False, True
        self._stdout.clear()
        self._stderr.clear()
        self.signal(signal.SIGCONT)  # a worker that takes turns is suspended between its tasks too
        self.send(request)

    def end(self) -> None:
        self.signal(signal.SIGKILL)
        with contextlib.suppress(OSError):  # this ends a worker whose pid has not been received yet
            self.channel.socket.shutdown(socket.SHUT_WR)
        self.pid, self.is_ending = None, True
        del self._stdout, self._stderr

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # if the worker is gone, `receive` will say why
            self.channel.send(message)

    def signal(self, number: int) -> None:
        if self.pid is not None:
            with contextlib.suppress(OSError):
                os.killpg(self.pid, number)

    def receive(self, until: float | None = None) -> Any:
        """Returns the next message. Raises TaskEnded if the worker dies or its reply is not `ok`, and TimeoutError
        when `time.monotonic()` passes `until`."""
        try:
            message = await_message(self.channel, min(self.deadline, until or self.deadline), self._observer)
        except TimeoutError:
            if time.monotonic() < self.deadline:
                raise
            self.signal(signal.SIGKILL)
            self.timed_out = True
            raise self._failure(
                f"timed out after {self._timeout_s:g} s (if it is only slow, raise timeout=, or resume with --timeout)"
            ) from None
        if message is None:
            raise self._failure("the process that starts the workers was killed")
        if isinstance(message, Started):
            self.pid = message.pid
            if self._file is not None:
                with contextlib.suppress(OSError):
                    self.channel.share(self._file.fileno())
            self.send(self._request)
            return self.receive(until)
        if isinstance(message, Doing):
            self._observer.doing(self._request.job, message.activity)
            self._observer.waiting()
            return self.receive(until)
        if isinstance(message, Exited):
            self.pid, self.exit_code = None, message.code
            raise self._failure(f"the worker {how_it_ended(message.code)}")
        if isinstance(message, Reply):
            self.stays_alive, self._traceback = message.stays_alive, message.traceback
            self.pid = self.pid if self.stays_alive else None  # otherwise it ends by itself
            if message.status == "failed":
                raise self._failure(message.reason, message.answer)
            if message.status != "ok":
                raise TaskEnded(message.status, message.reason, report=message.answer)
        return message

    def log(self) -> bytes:
        return self._stdout.contents() + self._stderr.contents() + self._traceback.encode(errors="replace")

    def await_exit(self) -> None:
        """Waits for a worker that is ending. Freeing its memory is work too, and must not overlap a measurement."""
        deadline = time.monotonic() + 10  # a process that is stuck in a driver may never go
        with contextlib.suppress(TimeoutError):
            while not isinstance(self.channel.receive(deadline), Exited | None):
                pass
        self.channel.close()

    def _failure(self, cause: str, report: RoundReport | None = None) -> TaskEnded:
        return TaskEnded("failed", cause + last_lines(self._stderr.contents()), report=report)


def await_message(channel: Channel, deadline: float, observer: Observer) -> Any:
    """Does what `Channel.receive` does, and tells the observer of a long wait."""
    while (waking := time.monotonic() + WAKING_S) < deadline:
        with contextlib.suppress(TimeoutError):
            return channel.receive(waking)
        observer.waiting()
    return channel.receive(deadline)


def how_it_ended(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    return f"was killed by {name}" + (", as when memory runs out" if name == "SIGKILL" else "")


def last_lines(output: bytes) -> str:
    lines = [line.strip()[-200:] for line in output[-4000:].decode(errors="replace").splitlines() if line.strip()]
    return f"; its last output: {' | '.join(lines[-4:])}" if lines else ""
