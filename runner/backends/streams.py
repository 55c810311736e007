"""Queues of work that run beside each other: a device's streams, or threads that stand for them on a CPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any


class Stream(ABC):
    kind: str  # for the result's `mechanism`

    @abstractmethod
    def submit(self, work: Callable[[], Any]) -> None:
        """Queues what `work` asks of the framework, after all that this stream already has."""

    @abstractmethod
    def wait(self) -> None: ...


class ThreadStream(Stream):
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
    kind = "the device's single queue"

    def __init__(self, wait: Callable[[], None]) -> None:
        self._wait = wait

    def submit(self, work: Callable[[], Any]) -> None:
        work()

    def wait(self) -> None:
        self._wait()
