"""A framework's way of parking a buffer on the host and fetching it back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any


class Offloader(ABC):
    mechanism: str
    synchronous: str | None = None  # why it blocks, if it does; {framework} and {device} are filled in
    has_device_time = True

    @abstractmethod
    def offload(self, source: Any) -> Any:
        """Starts the copy to the host, and returns the buffer that it will be in."""

    @abstractmethod
    def reload(self, parked: Any) -> Any:
        """Starts the copy back to the device, and returns the buffer that it will be in."""

    @abstractmethod
    def wait(self) -> None: ...
