"""What a framework's profiler saw, as events in Chrome's trace format, which Perfetto opens."""

from __future__ import annotations

import contextlib
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Event = dict[str, Any]  # one that took time has "ph": "X", "name", "pid", "tid", and "ts" and "dur" in microseconds


@dataclass(frozen=True)
class Trace:
    events: list[Event]
    operators: list[Event]  # those of the events that are the framework's operators on the host
    kernels: list[Event] = field(default_factory=list)  # and that are kernels and copies, by an accelerator's own clock

    @classmethod
    def of(cls, text: bytes, is_operator: Callable[[Event], bool], is_kernel: Callable[[Event], bool]) -> Trace:
        events = [each for each in json.loads(text.decode(errors="replace"), strict=False)["traceEvents"] if each]
        spans = [each for each in events if each.get("ph") == "X"]
        return cls(events, list(filter(is_operator, spans)), list(filter(is_kernel, spans)))


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Profilers only write to files."""
    with tempfile.TemporaryDirectory(prefix="tensorbench-") as folder:
        yield Path(folder)
