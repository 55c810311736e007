"""The one clock. It times blocks of iterations; how many to take is decided in `sampling`."""

from __future__ import annotations

import resource
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from runner.core.operation import Operation


@dataclass(frozen=True)
class Block:
    iters: int
    timed_s: float
    queue_s: float
    wall_s: float  # with what was done untimed between the iterations
    phases_s: dict[str, float] = field(default_factory=dict)

    @property
    def each_s(self) -> float:
        return self.timed_s / self.iters


class Timer:
    def __init__(
        self,
        operation: Operation,
        wait_each: bool,
        evict: Callable[[], None] | None = None,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.operation = operation
        self.clock = clock
        self.untimed = [step for step in (operation.prepare, evict) if step is not None]
        self.wait_each = wait_each or bool(self.untimed or operation.phases)
        self.output: Any = None  # of the last iteration
        self.after_block: Callable[[Block], None] = lambda block: None
        self.on_finding: Callable[[], None] = lambda: None
        self._untimed_usage = (0.0, 0.0, 0.0)

    def block(self, iters: int) -> Block:
        if self.operation.align:
            self.operation.align()
        block = self._one_by_one(iters) if self.wait_each else self._batch(iters)
        if self.operation.slowest:
            timed_s, queue_s, wall_s = self.operation.slowest([block.timed_s, block.queue_s, block.wall_s])
            block = Block(iters, timed_s, queue_s, wall_s)
        self.after_block(block)
        return block

    def call(self) -> None:
        """One iteration with no clock, for a probe to watch. It comes after `prepare`."""
        self.output = None
        self.output = self.operation.run()
        self.operation.wait()

    def prepare(self) -> None:
        if self.untimed:
            before = _usage()
            for step in self.untimed:
                step()
            self._untimed_usage = tuple(
                u + b - a for u, a, b in zip(self._untimed_usage, before, _usage(), strict=True)
            )  # type: ignore[assignment]

    def usage(self) -> tuple[float, ...]:
        """Page faults, system seconds and user seconds of the process so far, less those of the preparations."""
        return tuple(total - untimed for total, untimed in zip(_usage(), self._untimed_usage, strict=True))

    def _batch(self, iters: int) -> Block:
        run, wait, clock, others = self.operation.run, self.operation.wait, self.clock, repeat(None, iters - 1)
        start = clock()
        self.output = None  # as in a plain loop, one output is alive at a time, and freeing it is part of the work
        for _ in others:
            run()
        output = run()
        queued = clock()
        wait()
        end = clock()
        self.output = output
        return Block(iters, end - start, queued - start, end - start)

    def _one_by_one(self, iters: int) -> Block:
        wait, clock = self.operation.wait, self.clock
        steps = list((self.operation.phases or {"": self.operation.run}).items())
        phases_s, queue_s = dict.fromkeys(dict(steps), 0.0), 0.0
        began = clock()
        for _ in range(iters):
            self.prepare()
            for name, step in steps:
                start = clock()
                self.output = None
                self.output = step()
                queued = clock()
                wait()
                phases_s[name] += clock() - start
                queue_s += queued - start
            if self.operation.after_iteration and self.operation.after_iteration():
                self.on_finding()
        return Block(iters, sum(phases_s.values()), queue_s, clock() - began, phases_s if self.operation.phases else {})


def _usage() -> tuple[float, float, float]:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_minflt + usage.ru_majflt, usage.ru_stime, usage.ru_utime
