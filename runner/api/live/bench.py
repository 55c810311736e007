"""`measure` and `ab`: live functions, timed in the caller's process by the workers' own timer."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median
from typing import Any

from runner.api.live.call import Arguments, LiveCall
from runner.api.results import Comparison, Result
from runner.core.errors import Uncheckable, UsageError, WrongOutput
from runner.core.task import Declaration, Job, field_values
from runner.core.verdict import settled_ratio
from runner.engine.processes.worker import TaskEnded
from runner.engine.rounds import TaskRounds
from runner.host import machine
from runner.host.environment import describe_machine
from runner.worker import sampling
from runner.worker.speed_reference import reference_s
from runner.worker.timer import Block, Timer

MEASURE_S = 0.1
PAIR_S = 0.05  # of each side, as in a round of the command
ONE_PROCESS = "it was measured in one process, so there is no interval across processes. A sweep gives one."


class Bench:
    """`tensorbench.measure` and `tensorbench.ab` are these methods. Keywords that they lack go to the functions."""

    once = False  # each function is called once, and that call's time stands in

    def measure(
        self,
        function: Callable[..., Any],
        /,
        *args: Any,
        reference: Callable[..., Any] | None = None,
        tolerance: float | None = None,
        flops: float | None = None,
        label: str | None = None,
        **kwargs: Any,
    ) -> Result:
        """Times `function(*args, **kwargs)`. With a `reference`, an output that differs from its is `wrong`."""
        _require_amounts(tolerance=tolerance, flops=flops)
        side = _Side(function, (args, kwargs), reference is not None, label)
        if reference is not None:
            side.check(LiveCall(reference, (args, kwargs), compared=True), tolerance)
        if not side.rounds.ended and not self.once:
            with side.load.running():
                side.warm_up(MEASURE_S)
                side.blocks, _ = sampling.take_for(side.timer, MEASURE_S, [], side.guide, True, side.call.queues)
        return side.result(flops)

    def ab(
        self,
        a: Callable[..., Any],
        b: Callable[..., Any],
        /,
        *args: Any,
        threshold: float = 0.02,
        tolerance: float | None = None,
        max_time: float = 3.0,
        label: str | None = None,
        **kwargs: Any,
    ) -> Comparison:
        """Is `b(*args, **kwargs)` slower than `a`'s? The ratio is B's time over A's, and B is checked against A."""
        _require_amounts(threshold=threshold, tolerance=tolerance, max_time=max_time)
        if threshold >= 1:
            raise UsageError(f"threshold={threshold} is a share, so that is {threshold:.0%}. Write 3% as 0.03.")
        sides = [_Side(each, (args, kwargs), True, label, name) for name, each in (("a", a), ("b", b))]
        sides[1].check(sides[0].call, tolerance)
        ratio, ratios, began = None, [], time.monotonic()
        for side in [] if self.once else sides:
            if not side.rounds.ended:
                side.warm_up(PAIR_S)
        while ratio is None and not self.once and not sides[1].rounds.ended:
            ratios.append(_pair(sides))
            ratio = settled_ratio(ratios, threshold, out_of_time=time.monotonic() - began >= max_time)
        comparison = Comparison.of(sides[0].result(None), sides[1].result(None), ratio, threshold)
        return replace(comparison, verdict="inconclusive") if comparison.verdict == "missing" else comparison


class _Side:
    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        compared: bool,
        label: str | None,
        side: str | None = None,
    ) -> None:
        began = time.perf_counter()
        self.call, self._arguments = LiveCall(function, arguments, compared), arguments
        self.timer, self.load = Timer(self.call.operation(), wait_each=False), machine.Load()
        first_s = time.perf_counter() - began
        self.guide = Block(1, first_s, first_s, first_s)
        self.blocks: list[Block] = []
        declared = Declaration("elements", settings=["function"] if side else [])
        task = self.call.task()
        self.rounds = TaskRounds(Job(task, "", "", declared, label=label, side=side, pair=0 if side else None))
        self._readings: dict[str, float] = {}
        self._warnings = [] if side else [ONE_PROCESS]
        if self.call.writes:
            self._warnings.append("it writes to its arguments, so each call got fresh copies, untimed.")
        if not self.call.sees_arrays and machine.may_have_accelerator():
            self._warnings.append("it takes and returns no array, so no device was waited for. Return the result.")

    def check(self, reference: LiveCall, tolerance: float | None) -> None:
        try:
            self._readings["rel_error"] = self.call.check_against(reference, self._arguments, tolerance)
        except Uncheckable as why:
            self._warnings.insert(0, str(why))
        except WrongOutput as wrong:
            self.rounds.end(TaskEnded("wrong", str(wrong)))

    def warm_up(self, time_s: float) -> None:
        self.guide = sampling.warm_up(self.timer, time_s, self.guide)[-1]
        self.blocks = [self.guide]  # what stands for it if its rival is wrong

    def result(self, flops: float | None) -> Result:
        if not self.blocks:
            self._warnings.append("it was called once, so its time is no measurement.")
        environment = describe_machine() | {"versions": self.call.versions()}
        facts = {
            **dict.fromkeys(("bytes", "devices", "over_link", "asynchronous")),
            "environment": environment,
            "flops": flops,
            "warnings": self._warnings,
            "checked": "rel_error" in self._readings,
        }
        readings = {**self._readings, **self.load.readings, "reference_s": reference_s()}
        self.rounds.request()
        self.rounds.add({"facts": facts, "round": vars(sampling.as_round(self.blocks or [self.guide], 0, readings))})
        return Result(**field_values(self.rounds.result("")))


def _pair(sides: list[_Side]) -> float:
    """B's time over A's, from turns taken A B B A so that drift cancels."""
    taken: list[list[Block]] = [[], []]
    for turn in range(sampling.BLOCKS):
        for side, blocks in list(zip(sides, taken, strict=True))[:: -1 if turn % 2 else 1]:
            with side.load.running():
                if side.guide.each_s < PAIR_S / 2:
                    side.timer.block(1)  # refills the caches
                blocks += map(side.timer.block, sampling.turn_counts(side.guide, PAIR_S, side.call.queues))
                side.timer.output = None
            side.guide = sorted(blocks, key=lambda block: block.each_s)[len(blocks) // 2]
        if turn % 2 and any(side.guide.each_s >= PAIR_S / 2 for side in sides):
            break
    for side, blocks in zip(sides, taken, strict=True):
        side.blocks += blocks
    first, second = (median(block.each_s for block in blocks) for blocks in taken)
    return second / first


def _require_amounts(**given: Any) -> None:
    for name, value in given.items():
        if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise UsageError(f"{name} takes a number of at least 0, got {value!r}.")


measure, ab = Bench().measure, Bench().ab
