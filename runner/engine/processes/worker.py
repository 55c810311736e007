"""The parent's hold on a worker: hearing from it, seeing that it ends, and saying how it did."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import time
from typing import Any

from runner.engine.processes.capture import Capture
from runner.worker.channel import Channel, Message
from runner.worker.facts import Facts

ACKNOWLEDGING_S = 10


class TaskEnded(Exception):
    """A template or a worker has ended without doing what it was asked."""

    def __init__(self, status: str, reason: str, log: bytes = b"", facts: Facts | None = None) -> None:
        super().__init__(reason)
        self.status, self.reason, self.log = status, reason, log
        self.facts: Facts = facts or {}


class Worker:
    """Use it as a context manager: it does not outlive the block, unless it was asked to stay and is fit to."""

    def __init__(self, control: socket.socket, timeout_s: float, request: Message) -> None:
        self._timeout_s, self.deadline = timeout_s, time.monotonic() + timeout_s
        self._stdout, self._stderr = Capture(), Capture()
        self._traceback = ""
        self.pid: int | None = None
        self.leaving = False  # its block has ended
        self.stays = False  # it has answered, and waits for another request
        self.is_reused = False
        self.is_silent = False  # it was ended for giving no word
        self.code: int | None = None  # that it exited with, unasked
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        with theirs, contextlib.suppress(OSError):  # a dead template shows as the end of the channel
            socket.send_fds(control, [b"!"], [theirs.fileno(), self._stdout.descriptor, self._stderr.descriptor])
            control.settimeout(timeout_s + ACKNOWLEDGING_S)
            control.recv(1)  # macOS may destroy a descriptor that is closed before it has been received
        os.close(self._stdout.descriptor)
        os.close(self._stderr.descriptor)
        self._request = request

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.stays:
            self.end()

    def ask_again(self, timeout_s: float, request: Message) -> None:
        self._timeout_s, self.deadline = timeout_s, time.monotonic() + timeout_s
        self.stays, self.is_reused = False, True
        for capture in (self._stdout, self._stderr):
            capture.clear()
        self.send(**request)

    def end(self) -> None:
        self.signal(signal.SIGKILL)
        with contextlib.suppress(OSError):  # ends one that has not been heard yet, and so has no pid to kill
            self.channel.socket.shutdown(socket.SHUT_WR)
        self.pid, self.leaving = None, True
        del self._stdout, self._stderr

    def send(self, **message: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` will say what became of it
            self.channel.send(**message)

    def signal(self, number: int) -> None:
        if self.pid is not None:
            with contextlib.suppress(OSError):
                os.killpg(self.pid, number)

    def receive(self, until: float | None = None) -> Message:
        """The next message. Raises TaskEnded, or TimeoutError at `until`."""
        try:
            message = self.channel.receive(min(self.deadline, until or self.deadline))
        except TimeoutError:
            if time.monotonic() < self.deadline:
                raise
            self.signal(signal.SIGKILL)
            self.is_silent = True
            raise self._failed(
                f"timed out after {self._timeout_s:g} s (if it is only slow, raise timeout=, or resume with --timeout)"
            ) from None
        if message is None:
            raise self._failed("the process that starts the workers was killed")
        if message["kind"] == "started":
            self.pid = message["pid"]
            if (file := self._request.pop("file", None)) is not None:
                with contextlib.suppress(OSError):
                    self.channel.share(file.fileno())
            self.send(**self._request)
            return self.receive(until)
        if message["kind"] == "exited":
            self.pid, self.code = None, message["code"]
            raise self._failed(f"the worker {how_it_ended(message['code'])}")
        if message["kind"] == "done":
            self.stays = message["stays"]
            self.pid = self.pid if self.stays else None  # it ends by itself
            self._traceback = message.get("traceback", "")
            if message["status"] == "failed":
                raise self._failed(message["reason"], message["facts"])
            if message["status"] != "ok":
                raise TaskEnded(message["status"], message["reason"], facts=message["facts"])
        return message

    def log(self) -> bytes:
        return self._stdout.contents() + self._stderr.contents() + self._traceback.encode(errors="replace")

    def await_exit(self) -> None:
        """For a worker that is leaving: giving back its memory is work too, and must not overlap a clock."""
        deadline = time.monotonic() + 10  # stuck in a driver, it may never go
        with contextlib.suppress(TimeoutError):
            while (message := self.channel.receive(deadline)) is not None and message["kind"] != "exited":
                pass
        self.channel.close()

    def _failed(self, cause: str, facts: Facts | None = None) -> TaskEnded:
        return TaskEnded("failed", cause + last_lines(self._stderr.contents()), facts=facts)


def how_it_ended(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    return f"was killed by {name}" + (", as when memory runs out" if name == "SIGKILL" else "")


def last_lines(output: bytes) -> str:
    lines = [line.strip()[-200:] for line in output[-4000:].decode(errors="replace").splitlines() if line.strip()]
    return f"; its last output: {' | '.join(lines[-4:])}" if lines else ""
