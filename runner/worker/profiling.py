"""`profile=true`: a pass under the framework's profiler, after the timing."""

from __future__ import annotations

import json
from collections import Counter, defaultdict

from runner.backends.base import Backend
from runner.backends.traces import Event
from runner.worker.facts import Facts
from runner.worker.timer import Timer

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
    times_us, calls = own_times(trace.kernels or trace.operators)
    facts["trace"] = json.dumps({"traceEvents": trace.events})
    facts["details"]["operators"] = [
        {"name": name, "calls": _whole(calls[name] / iters), "time_s": times_us[name] / iters / 1e6}
        for name in sorted(times_us, key=lambda name: -times_us[name])[:MAX_OPERATORS]
    ]
    if trace.kernels:
        facts["metrics"] |= {
            "kernel_time_s": covered(trace.kernels) / iters / 1e6,
            "kernels": _whole(len(trace.kernels) / iters),
        }
    elif not backend.on_cpu:
        return f"{backend.name}'s profiler saw no kernel by the device's clock, so its operators' times are the host's."
    return None


def own_times(events: list[Event]) -> tuple[dict[str, float], Counter[str]]:
    """By name: the time less that of the events within them on the same thread, and how many there are."""
    times: dict[str, float] = defaultdict(float)
    around: dict[tuple[object, object], list[Event]] = defaultdict(list)
    for event in sorted(events, key=lambda each: (each["ts"], -each["dur"])):
        stack = around[event["pid"], event["tid"]]
        while stack and stack[-1]["ts"] + stack[-1]["dur"] < event["ts"] + event["dur"] / 2:  # clocks are rounded
            stack.pop()
        if stack:
            times[stack[-1]["name"]] -= event["dur"]
        times[event["name"]] += event["dur"]
        stack.append(event)
    return {name: max(each, 0.0) for name, each in times.items()}, Counter(each["name"] for each in events)


def covered(events: list[Event]) -> float:
    """The time in which any of them ran."""
    total, reached = 0.0, -float("inf")
    for event in sorted(events, key=lambda each: each["ts"]):
        total += max(0, event["dur"] - max(0, reached - event["ts"]))
        reached = max(reached, event["ts"] + event["dur"])
    return total


def _whole(count: float) -> float:
    return int(count) if count % 1 == 0 else count
