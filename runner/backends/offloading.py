"""A framework's way of parking a buffer on the host and fetching it back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial

from runner.backends.base import Array, Backend, Place
from runner.backends.streams import SingleQueue
from runner.measurement.inputs import blank


class Offloader(ABC):
    mechanism: str
    synchronous: str | None = None  # why, if it is known to block
    has_device_time = True

    @abstractmethod
    def offload(self, source: Array) -> Array:
        """Starts the copy to the host, and returns the buffer that it will be in."""

    @abstractmethod
    def reload(self, parked: Array) -> Array:
        """Starts the copy back to the device, and returns the buffer that it will be in."""

    @abstractmethod
    def wait(self) -> None: ...


class CopyOffloader(Offloader):
    """Plain copies, to page-locked memory and on a side stream where the device has them."""

    def __init__(self, backend: Backend, size_bytes: int) -> None:
        self._backend = backend
        self._parked = backend.array(blank(size_bytes), Place(pinned=backend.can_pin))
        self._reloaded = backend.array(blank(size_bytes))
        self._stream = SingleQueue(backend.wait) if backend.on_cpu else backend.stream(backend.index)
        memory = "pinned" if backend.can_pin else "pageable"
        if backend.on_cpu:
            self.synchronous = f"{backend.name} has no asynchronous path on cpu"
        elif not backend.can_pin:
            self.synchronous = f"{backend.name} has no pinned memory on {backend.kind}, so a copy to the host blocks"
        how = "synchronous" if self.synchronous else "asynchronous on a side stream"
        self.mechanism = f"{backend.copy_call(new=False)}, {memory} host memory, {how}"

    def offload(self, source: Array) -> Array:
        self._stream.submit(partial(self._backend.copy, self._parked, source))
        return self._parked

    def reload(self, parked: Array) -> Array:
        self._stream.submit(partial(self._backend.copy, self._reloaded, parked))
        return self._reloaded

    def wait(self) -> None:
        self._stream.wait()
