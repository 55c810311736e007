"""Timing on the device with events, for frameworks that have streams and events."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

MAX_HOLD_S = 0.1  # a call that takes longer to return is waiting for the device, and no hold would outlast it


class EventTimer:
    """Keeps the device busy while the work is queued, so that the events see no gap left by the host.

    `filler` queues some fixed work. `new_event` makes an event with `record()`, `query()`, `synchronize()` and
    `elapsed_time()`. `switches` are the functions that change the current stream, each as its owner and its name.
    `submit` returns when all that was queued has left the host, for a framework that keeps a queue there.
    """

    def __init__(
        self,
        new_event: Callable[[], Any],
        filler: Callable[[], Any],
        switches: list[tuple[Any, str]],
        submit: Callable[[], object] = lambda: None,
    ) -> None:
        self._new_event, self._filler, self._submit = new_event, filler, submit
        self._switches = [(owner, name) for owner, name in switches if hasattr(owner, name)]
        self._misses = False  # a stream was used that its events cannot be put on
        filler()  # its first call loads a kernel
        self._filler_s = max(self._between_events(lambda start: filler())[0], 1e-5)

    def time_s(self, run: Callable[[], Any], queue_s: float, current: Any) -> float | None:
        """None if the device caught up with the host, as it does under a call that blocks: that time is the host's."""

        def joined(start: Any) -> None:
            with self._joining(current, start):
                run()

        for margin in (1, 8):  # the host may have been interrupted once
            for _ in range(1 + int(min(margin * (2 * queue_s + 1e-3), MAX_HOLD_S) / self._filler_s)):
                self._filler()
            time_s, held = self._between_events(joined)
            if held:
                return None if self._misses else time_s
        return None

    @contextlib.contextmanager
    def _joining(self, current: Any, start: Any) -> Iterator[None]:
        """Any stream that is switched to starts after the first event, and ends before the second."""
        streams = {_handle(current): current}

        def watched(switch: Callable[[Any], Any]) -> Callable[[Any], Any]:
            def switched(stream: Any) -> Any:
                self._misses |= stream is not None and not isinstance(stream, type(current))
                if isinstance(stream, type(current)) and _handle(stream) not in streams:
                    stream.wait_event(start)
                    streams[_handle(stream)] = stream
                return switch(stream)

            return switched

        with contextlib.ExitStack() as stack:
            for owner, name in self._switches:
                stack.callback(setattr, owner, name, switch := getattr(owner, name))
                setattr(owner, name, watched(switch))
            yield
        for stream in list(streams.values())[1:]:
            current.wait_stream(stream)

    def _between_events(self, work: Callable[[Any], Any]) -> tuple[float, bool]:
        start, end = self._new_event(), self._new_event()
        start.record()
        work(start)
        end.record()
        self._submit()
        held = not start.query()
        end.synchronize()
        return start.elapsed_time(end) / 1e3, held


def _handle(stream: Any) -> Any:
    """Paddle wraps a stream anew each time that it is asked for it."""
    return stream.stream_base.raw_stream if hasattr(stream, "stream_base") else stream
