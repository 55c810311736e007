"""JSON messages, one a line, over a socket of their own: what a workload prints cannot reach it."""

from __future__ import annotations

import json
import socket
import time
from typing import Any

Message = dict[str, Any]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.descriptors: list[int] = []  # of the files that the other end has shared
        self._buffer = bytearray()

    def share(self, descriptor: int) -> None:
        socket.send_fds(self.socket, [b"\n"], [descriptor])

    def send(self, **message: Any) -> None:
        # The leading newline ends whatever a killed writer left half written.
        self.socket.settimeout(None)
        self.socket.sendall(b"\n" + json.dumps(message).encode() + b"\n")

    def receive(self, deadline: float | None = None) -> Message | None:
        """The next message, or None once the other end has closed. Raises TimeoutError at the (monotonic) deadline."""
        while True:
            while (end := self._buffer.find(b"\n")) >= 0:
                line = self._buffer[:end]
                del self._buffer[: end + 1]
                if line:
                    try:
                        return json.loads(line)
                    except ValueError:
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
