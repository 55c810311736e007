"""Times work by the device's clock, on frameworks that have streams and events."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

# A call that takes longer than this to return is waiting for the device, and no amount of filler would outlast it.
MAX_FILLER_S = 0.1


class EventTimer:
    """Times work between two events, which it queues behind filler work.

    The filler keeps the device busy until everything is queued, so the time includes no gap in which the device waited
    for the host.

    `new_event` makes an event with `record()`, `query()`, `synchronize()` and `elapsed_time()`. `filler` queues a fixed
    amount of work. `switches` lists the functions that change the current stream, as (owner, attribute name) pairs.
    `submit` returns when all queued work has left the host, for a framework that keeps a queue on the host.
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
        self._missed_a_stream = False  # The work used a kind of stream that the events cannot be put on.
        filler()  # The first call loads a kernel, so it is not timed.
        self._filler_s = max(self._between_events(lambda start: filler())[0], 1e-5)

    def time_s(self, run: Callable[[], Any], queue_s: float, current: Any) -> float | None:
        """Returns the device's time for `run`, which takes about `queue_s` to return. `current` is the current stream.

        Returns None if the device finished the filler before the host had queued everything. That happens when a call
        blocks, and the time would then be the host's.
        """

        def joined(start: Any) -> None:
            with self._joining_streams(current, start):
                run()

        for margin in (1, 8):  # The host may have been interrupted once, so there is a second try with more filler.
            busy_s = min(margin * (2 * queue_s + 1e-3), MAX_FILLER_S)
            for _ in range(1 + int(busy_s / self._filler_s)):
                self._filler()
            time_s, stayed_busy = self._between_events(joined)
            if stayed_busy:
                return None if self._missed_a_stream else time_s
        return None

    @contextlib.contextmanager
    def _joining_streams(self, current: Any, start: Any) -> Iterator[None]:
        """Makes every stream that is switched to start after the `start` event, and makes `current` wait for it."""
        streams = {_identity(current): current}

        def wrap(switch: Callable[[Any], Any]) -> Callable[[Any], Any]:
            def switch_and_join(stream: Any) -> Any:
                self._missed_a_stream |= stream is not None and not isinstance(stream, type(current))
                if isinstance(stream, type(current)) and _identity(stream) not in streams:
                    stream.wait_event(start)
                    streams[_identity(stream)] = stream
                return switch(stream)

            return switch_and_join

        with contextlib.ExitStack() as stack:
            for owner, name in self._switches:
                stack.callback(setattr, owner, name, switch := getattr(owner, name))
                setattr(owner, name, wrap(switch))
            yield
        for stream in list(streams.values())[1:]:
            current.wait_stream(stream)

    def _between_events(self, work: Callable[[Any], Any]) -> tuple[float, bool]:
        """Returns the time of `work`, and whether the device was still busy with earlier work once it was queued."""
        start, end = self._new_event(), self._new_event()
        start.record()
        work(start)
        end.record()
        self._submit()
        stayed_busy = not start.query()
        end.synchronize()
        return start.elapsed_time(end) / 1e3, stayed_busy


def _identity(stream: Any) -> Any:
    """Returns what identifies a stream. Paddle makes a new wrapper each time that it is asked for the same stream."""
    return stream.stream_base.raw_stream if hasattr(stream, "stream_base") else stream
