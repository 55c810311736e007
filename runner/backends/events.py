"""Timing on the device with events, for frameworks that have streams and events."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

MAX_HOLD_S = 0.1  # a call that takes longer to return is waiting for the device, and no hold would outlast it


class EventTimer:
    """Keeps the device busy while the work is queued, so that the events see no gap left by the host.

    `filler` queues some fixed work. `new_event` makes an event with `record()`, `query()`, `synchronize()` and
    `elapsed_time()`. `module` has `set_stream`, through which every change of the current stream goes.
    """

    def __init__(self, new_event: Callable[[], Any], filler: Callable[[], Any], module: Any) -> None:
        self._new_event, self._filler, self._module = new_event, filler, module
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
                return time_s
        return None

    @contextlib.contextmanager
    def _joining(self, current: Any, start: Any) -> Iterator[None]:
        """Any stream that is switched to starts after the first event, and ends before the second."""
        switch, streams = self._module.set_stream, [current]

        def set_stream(stream: Any) -> Any:
            if stream is not None and stream not in streams:
                stream.wait_event(start)
                streams.append(stream)
            return switch(stream)

        self._module.set_stream = set_stream
        try:
            yield
        finally:
            self._module.set_stream = switch
        for stream in streams[1:]:
            current.wait_stream(stream)

    def _between_events(self, work: Callable[[Any], Any]) -> tuple[float, bool]:
        start, end = self._new_event(), self._new_event()
        start.record()
        work(start)
        end.record()
        held = not start.query()
        end.synchronize()
        return start.elapsed_time(end) / 1e3, held
