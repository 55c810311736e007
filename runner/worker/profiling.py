"""`profile=true`: a pass under the framework's profiler, after the timing."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import itemgetter
from statistics import median
from typing import TypeVar

from runner.backends.base import Backend
from runner.backends.traces import Event
from runner.worker.facts import Facts
from runner.worker.timer import Timer

T = TypeVar("T")
MAX_ITERS, ENOUGH_S = 10, 0.02
MAX_OPERATORS = 200


def profile(backend: Backend, timer: Timer, each_s: float, facts: Facts) -> str | None:
    """Adds what it finds to the facts. Returns a warning if that is not all."""
    iters = 1 if timer.untimed else max(1, min(MAX_ITERS, int(ENOUGH_S / max(each_s, 1e-9))))

    def run() -> None:
        for _ in range(iters):
            timer.call()

    for _ in range(2):  # a profiler's first start slows the first operator that it sees
        timer.prepare()
        try:
            trace = backend.trace(run)
        except Exception as error:  # the time that was measured stands
            return f"its profile failed: {type(error).__name__}: {' '.join(str(error).split())[:200]}"
        if trace is None:
            return f"{backend.name} has no profiler. Use another framework, or profile=false."
    assert trace is not None
    owns = own_times(trace.kernels or trace.operators)
    operators = [
        {"name": name, "calls": _whole(len(each) / iters), "time_s": in_one(each, iters, sum) / 1e6}
        for name, each in owns.items()
    ]
    facts["trace"] = json.dumps({"traceEvents": trace.events})
    facts["details"]["operators"] = sorted(operators, key=itemgetter("time_s"), reverse=True)[:MAX_OPERATORS]
    if kernels := sorted(trace.kernels, key=itemgetter("ts")):
        facts["metrics"] |= {
            "kernel_time_s": in_one(kernels, iters, covered) / 1e6,
            "kernels": _whole(len(kernels) / iters),
        }
    elif not backend.on_cpu:
        return f"{backend.name}'s profiler saw no kernel by the device's clock, so its operators' times are the host's."
    return None


def in_one(things: Sequence[T], iters: int, total: Callable[[Sequence[T]], float]) -> float:
    """Of the median iteration, since the profiler's own work lands in a few. The mean, if they are not all alike."""
    each, left = divmod(len(things), iters)
    return (
        total(things) / iters if left else median(total(things[at : at + each]) for at in range(0, len(things), each))
    )


def own_times(events: list[Event]) -> dict[str, list[float]]:
    """By name, in order: each one's time less that of the events within it on the same thread."""
    own: list[Event] = [
        dict(each, own=each["dur"]) for each in sorted(events, key=lambda each: (each["ts"], -each["dur"]))
    ]
    around: dict[tuple[object, object], list[Event]] = defaultdict(list)
    for event in own:
        stack = around[event["pid"], event["tid"]]
        while stack and stack[-1]["ts"] + stack[-1]["dur"] < event["ts"] + event["dur"] / 2:  # clocks are rounded
            stack.pop()
        if stack:
            stack[-1]["own"] -= event["dur"]
        stack.append(event)
    times = defaultdict(list)
    for event in own:
        times[event["name"]].append(max(event["own"], 0.0))
    return times


def covered(events: Sequence[Event]) -> float:
    """The time in which any of them ran."""
    total, reached = 0.0, -float("inf")
    for event in sorted(events, key=lambda each: each["ts"]):
        total += max(0, event["dur"] - max(0, reached - event["ts"]))
        reached = max(reached, event["ts"] + event["dur"])
    return total


def _whole(count: float) -> float:
    return int(count) if count % 1 == 0 else count
