"""Holds what a framework's profiler recorded, as events in Chrome's trace format, which Perfetto opens."""

from __future__ import annotations

import contextlib
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from runner.recording.events import Event as Event
from runner.recording.events import Shape


@dataclass(frozen=True)
class Call:
    """Names an operator, with the shapes of its inputs."""

    operator: str
    shapes: tuple[Shape, ...]


@dataclass(frozen=True)
class Trace:
    """Holds all the events of one profile, and the two subsets whose times are reported."""

    events: list[Event]
    operators: list[Event]  # These events are the framework's operators on the host.
    kernels: list[Event] = field(default_factory=list)  # These are kernels and copies, by an accelerator's own clock.
    # This returns the call that one of the operators is, or that launched one of the kernels, if the profiler says.
    call_of: Callable[[Event], Call | None] = lambda event: None

    @classmethod
    def of(cls, text: bytes, is_operator: Callable[[Event], bool], is_kernel: Callable[[Event], bool]) -> Trace:
        """Parses a trace file's JSON. The two predicates pick out the operators and the kernels."""
        document = json.loads(text.decode(errors="replace"), strict=False)
        events = [event for event in document["traceEvents"] if event]
        spans = [event for event in events if event.get("ph") == "X"]
        return cls(events, list(filter(is_operator, spans)), list(filter(is_kernel, spans)))


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yields a folder for a profiler's output, since profilers can only write to files."""
    with tempfile.TemporaryDirectory(prefix="tensorbench-") as folder:
        yield Path(folder)
