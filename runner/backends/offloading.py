"""Defines the interface for moving a buffer from a device to the host and back, for `workload=offload`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any


class Offloader(ABC):
    """Moves one buffer at a time. The caller waits for each copy before it starts the next."""

    mechanism: str  # This description appears in the result.
    synchronous: str | None = None  # If the copies block, this says why. {framework} and {device} are filled in.
    has_device_time = True  # Events can be put on the stream that carries the copies.

    @abstractmethod
    def offload(self, source: Any) -> Any:
        """Starts the copy to the host, and returns the buffer that it will be in."""

    @abstractmethod
    def reload(self, offloaded: Any) -> Any:
        """Starts the copy back to the device, and returns the buffer that it will be in."""

    @abstractmethod
    def wait(self) -> None:
        """Returns when the last copy has finished."""
