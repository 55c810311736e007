"""Provides queues that run work concurrently: a device's streams, or threads that stand in for them on a CPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any


class Stream(ABC):
    """Runs the work that it is given in order, and concurrently with other streams."""

    kind: str  # This description appears in the result's `mechanism`.

    @abstractmethod
    def submit(self, work: Callable[[], Any]) -> None:
        """Calls `work`, so that what it asks of the framework runs after everything already on this stream."""

    @abstractmethod
    def wait(self) -> None:
        """Returns when everything on this stream has finished."""


class ThreadStream(Stream):
    """Runs work in order on a thread of its own. That thread first calls `on_start`."""

    kind = "threads as streams"

    def __init__(self, on_start: Callable[[], None] | None = None) -> None:
        self._thread = ThreadPoolExecutor(1, initializer=on_start)
        self._queued: list[Future[Any]] = []

    def submit(self, work: Callable[[], Any]) -> None:
        self._queued.append(self._thread.submit(work))

    def wait(self) -> None:
        while self._queued:
            self._queued.pop(0).result()


class DeviceStream(Stream):
    """Wraps a framework's stream. `make_current(native)` is a context in which the framework queues work on it."""

    kind = "device streams"

    def __init__(self, native: Any, make_current: Callable[[Any], AbstractContextManager[Any]]) -> None:
        self.native = native
        self._make_current = make_current

    def submit(self, work: Callable[[], Any]) -> None:
        with self._make_current(self.native):
            work()

    def wait(self) -> None:
        self.native.synchronize()


class SingleQueue(Stream):
    """Stands in for a stream on a device that has only one queue, where nothing runs concurrently."""

    kind = "the device's single queue"

    def __init__(self, wait: Callable[[], None]) -> None:
        self._wait = wait

    def submit(self, work: Callable[[], Any]) -> None:
        work()

    def wait(self) -> None:
        self._wait()
