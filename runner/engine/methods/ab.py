"""Measures for `tensorbench ab`: pairs of live processes take turns in short blocks, so that drift cancels."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence

from runner.core.result import Result
from runner.core.statistics import Estimate, geometric_mean
from runner.core.task import MIN_ROUNDS, Job
from runner.core.verdict import is_disturbed, settled_ratio, unmeasured, verdict
from runner.engine.rounds import TaskRounds
from runner.engine.schedule import Schedule
from runner.host import machine
from runner.worker.plans import BLOCKS


def take_turns(schedule: Schedule, tasks: Sequence[TaskRounds], times_device: bool = False) -> bool:
    """Takes one round of each task. Returns False if any has ended without a time."""
    # Left alone, each process would keep to a core of its own, and a core may run 50% slower for seconds on end.
    core = random.choice(machine.allowed_cpus())
    return schedule.round_in_step(tasks, True, core=core, processes_on_device=len(tasks), times_device=times_device)


class AbPairs:
    """Measures pair after pair, each in two new processes, until the verdict is clear or the time is up."""

    def __init__(self, schedule: Schedule, a: Job, b: Job, metric: str, threshold: float) -> None:
        self._schedule, self._metric, self._threshold = schedule, metric, threshold
        self._sides = (TaskRounds(a), TaskRounds(b))
        self._measure = a.measure

    def run(self) -> list[Result]:
        """Stores and returns both sides' results. B's has the comparison."""
        with self._schedule.alone_with([rounds.job for rounds in self._sides]) as results:
            ratio = self._ratio()
            for rounds in self._sides:  # if one side failed, the other is still measured
                while ratio is None and not rounds.ended and len(rounds.taken) < (self._measure.rounds or MIN_ROUNDS):
                    self._schedule.round_alone(rounds)
            a, b = [rounds.ended.status if rounds.ended else "ok" for rounds in self._sides]
            self._sides[1].comparison = {
                "verdict": verdict(ratio, self._threshold) if ratio else unmeasured(a, b, live=True),
                **({"ratio": ratio.value, "ratio_lo": ratio.lo, "ratio_hi": ratio.hi} if ratio else {}),
                "metric": self._metric,
                "threshold": self._threshold,
            }
            results += [self._schedule.store(rounds) for rounds in self._sides]
        return results

    def _ratio(self) -> Estimate | None:
        """Returns B's time over A's, or None if a side has ended or lacks the metric."""
        began, measure, pairs, tried = time.monotonic(), self._measure, 0, 0
        self._schedule.observer.working_on(self._sides[1].job, 0)
        # The sides alternate in being started first.
        while take_turns(self._schedule, self._sides[:: -1 if tried % 2 else 1], self._metric == "device_time_s"):
            tried += 1
            if tried <= 2 * pairs and measure.rounds is None and self._drop_if_disturbed():  # at most half are dropped
                continue
            pairs += 1
            share_spent = (time.monotonic() - began) / measure.max_time
            share_done = pairs / measure.rounds if measure.rounds else min(share_spent, 1)
            for rounds in self._sides:
                self._schedule.observer.working_on(rounds.job, share_done)
            a, b = (rounds.times_s(self._metric) for rounds in self._sides)
            if not len(a) == len(b) == pairs:
                return None
            ratios = [second / first for first, second in zip(a, b, strict=True)]
            if pairs == measure.rounds:
                return geometric_mean(ratios)
            if measure.rounds is None and (ratio := settled_ratio(ratios, self._threshold, share_spent >= 1)):
                return ratio
        return None

    def _drop_if_disturbed(self) -> bool:
        a, b = (rounds.taken for rounds in self._sides)
        if disturbed := self._metric == "time_s" and is_disturbed(a[-1].samples_s, b[-1].samples_s, BLOCKS):
            for rounds in self._sides:
                rounds.drop_last()
        return disturbed
