"""The device's own time for an iteration, in a pass of its own: holding the device back would spoil the host's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from runner.backends.base import Backend
from runner.worker.timer import Block, Timer

MAX_QUEUED = 32  # a device's queue is not endless


def device_time_s(backend: Backend, timer: Timer, last: Block, count: int) -> float | None:
    """The median of so many samples. `last` is a block as the host timed it."""
    operation = timer.operation
    if backend.on_cpu or not operation.has_device_time:
        return None
    iters = 1 if timer.wait_each else min(last.iters, MAX_QUEUED)

    def repeated(step: Callable[[], Any]) -> None:
        for _ in range(iters):
            timer.output = None
            timer.output = step()

    samples = []
    for _ in range(count):
        timer.prepare()
        parts = []
        for step in operation.phases.values() or [operation.run]:
            parts.append(backend.device_time_s(partial(repeated, step), iters * last.queue_s / last.iters))
            operation.wait()
        if None in parts:
            return None
        samples.append(sum(filter(None, parts)) / iters)
    return median(samples) or None
