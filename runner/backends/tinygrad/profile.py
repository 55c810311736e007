"""Reads the time of each kernel from the lines that tinygrad prints at DEBUG=2."""

from __future__ import annotations

import contextlib
import io
import re
import sys
import time
from collections.abc import Callable
from typing import Any

from tinygrad import Context, helpers

from runner.backends.traces import Event

# A kernel's line gives its device, its name, and its time with a unit.
_LINE = re.compile(r"\*\*\* (\S+) +\d+ (.*?) +arg +\d+ mem .* tm +([\d.]+)(us|ms|s)")
_MICROSECONDS = {"us": 1, "ms": 1e3, "s": 1e6}


class _DebugOutputParser(io.StringIO):
    """Replaces stdout. It turns tinygrad's lines into trace events, and passes all other output on."""

    def __init__(self) -> None:
        super().__init__()
        self.events: list[Event] = []
        self._stdout = sys.stdout

    def write(self, text: str) -> int:
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("tinygrad."):  # The user's code printed this.
            return self._stdout.write(text)
        if match := _LINE.match(helpers.ansistrip(text)):
            device, name = match[1], " ".join(match[2].split())
            duration_us = float(match[3]) * _MICROSECONDS[match[4]]
            earliest = self.events[-1]["ts"] + self.events[-1]["dur"] if self.events else 0
            # A kernel's line is printed when the kernel has ended.
            start = max(earliest, time.perf_counter() * 1e6 - duration_us)
            event = {"ph": "X", "name": name, "cat": device, "pid": 1, "tid": 1, "ts": start, "dur": duration_us}
            self.events.append(event)
        return len(text)


def timed_kernels(run: Callable[[], Any]) -> list[Event]:
    """Calls `run`, and returns a trace event for each kernel or copy that it ran."""
    with Context(DEBUG=2), contextlib.redirect_stdout(_DebugOutputParser()) as parser:
        run()
    return parser.events
