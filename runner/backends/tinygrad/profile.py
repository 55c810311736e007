"""tinygrad's own timing of each kernel, which it prints at DEBUG=2."""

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

_LINE = re.compile(r"\*\*\* (\S+) +\d+ (.*?) +arg +\d+ mem .* tm +([\d.]+)(us|ms|s)")
_MICROSECONDS = {"us": 1, "ms": 1e3, "s": 1e6}


class _Listener(io.StringIO):
    def __init__(self) -> None:
        super().__init__()
        self.events: list[Event] = []
        self._stdout = sys.stdout

    def write(self, text: str) -> int:
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("tinygrad."):  # the user's own
            return self._stdout.write(text)
        if found := _LINE.match(helpers.ansistrip(text)):
            device, name, length_us = found[1], " ".join(found[2].split()), float(found[3]) * _MICROSECONDS[found[4]]
            earliest = self.events[-1]["ts"] + self.events[-1]["dur"] if self.events else 0
            start = max(earliest, time.perf_counter() * 1e6 - length_us)  # a line is printed once its kernel has ended
            self.events.append(
                {"ph": "X", "name": name, "cat": device, "pid": 1, "tid": 1, "ts": start, "dur": length_us}
            )
        return len(text)


def timed_kernels(run: Callable[[], Any]) -> list[Event]:
    with Context(DEBUG=2), contextlib.redirect_stdout(_Listener()) as listener:
        run()
    return listener.events
