"""Sends messages between processes, one JSON document a line.

The channel is a socket of its own, so nothing that a workload prints can get mixed into it. It uses JSON and not
pickle because the two ends may run under different interpreters, with different versions of NumPy.
"""

from __future__ import annotations

import json
import pkgutil
import socket
import time
from typing import Any

from runner.core.task import field_values

_CLASS = "\0class"  # the key under which a dataclass travels with its name; no key of a user's looks like this


def encode(message: Any) -> bytes:
    """Turns plain values and our own dataclasses, nested in any way, into JSON."""

    def tagged(value: Any) -> dict[str, Any]:
        return {_CLASS: f"{type(value).__module__}:{type(value).__name__}", **field_values(value)}

    return json.dumps(message, default=tagged).encode()


def decode(data: bytes | bytearray) -> Any:
    def untagged(fields: dict[str, Any]) -> Any:
        is_ours = str(fields.get(_CLASS)).startswith("runner.")
        return pkgutil.resolve_name(fields.pop(_CLASS))(**fields) if is_ours else fields

    return json.loads(data, object_hook=untagged)


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.descriptors: list[int] = []  # the open files that the other end has shared with this one
        self._buffer = bytearray()

    def share(self, descriptor: int) -> None:
        socket.send_fds(self.socket, [b"\n"], [descriptor])

    def send(self, message: Any) -> None:
        # A worker and its template write to the same socket. The leading newline ends a message that a killed worker
        # left half written.
        self.socket.settimeout(None)
        self.socket.sendall(b"\n" + encode(message) + b"\n")

    def receive(self, deadline: float | None = None) -> Any:
        """Returns the next message, or None if the other end has closed.

        Raises TimeoutError when `time.monotonic()` passes the deadline.
        """
        while True:
            while (end := self._buffer.find(b"\n")) >= 0:
                line = self._buffer[:end]
                del self._buffer[: end + 1]
                if line:
                    try:
                        return decode(line)
                    except ValueError:  # the line was cut short
                        continue
            self.socket.settimeout(None if deadline is None else min(max(deadline - time.monotonic(), 1e-4), 1e8))
            try:
                data, descriptors, _, _ = socket.recv_fds(self.socket, 2**18, 1)
            except ConnectionError:
                return None
            if not data:
                return None
            self._buffer += data
            self.descriptors += descriptors

    def close(self) -> None:
        self.socket.close()
