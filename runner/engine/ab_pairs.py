"""`tensorbench ab`: pairs of live processes take turns in short blocks, so that the machine's drift cancels."""

from __future__ import annotations

import time

from runner.core.result import Result
from runner.core.statistics import Estimate, geometric_mean
from runner.core.task import Job, Measure
from runner.core.verdict import settled_ratio
from runner.engine.lockstep import Rank, in_step, tell
from runner.engine.rounds import MIN_ROUNDS, TaskRounds
from runner.engine.schedule import Schedule
from runner.worker import sampling
from runner.worker.sampling import BLOCKS


class AbPairs:
    def __init__(self, schedule: Schedule, a: Job, b: Job, metric: str, threshold: float) -> None:
        self._schedule, self._metric, self._threshold = schedule, metric, threshold
        self._sides = (TaskRounds(a), TaskRounds(b))
        self._measure = a.measure

    def run(self) -> tuple[Result, Result, Estimate | None]:
        """Both sides' results, and B's time over A's if both are ok."""
        with self._schedule.alone_with([rounds.job for rounds in self._sides]) as results:
            ratio = self._until_clear()
            for rounds in self._sides:  # a side whose rival fell is still measured
                while ratio is None and not rounds.ended and len(rounds.taken) < (self._measure.rounds or MIN_ROUNDS):
                    self._schedule.round(rounds)
            results += [self._schedule.store(rounds) for rounds in self._sides]
        return results[0], results[1], ratio

    def _until_clear(self) -> Estimate | None:
        began, measure, pairs = time.monotonic(), self._measure, 0
        self._schedule.observer.working_on(self._sides[1].job, 0)
        while self._pair(self._sides[:: -1 if pairs % 2 else 1]):  # neither side is always started first
            pairs += 1
            spent = (time.monotonic() - began) / measure.max_time
            for rounds in self._sides:
                self._schedule.observer.working_on(
                    rounds.job, pairs / measure.rounds if measure.rounds else min(spent, 1)
                )
            a, b = (rounds.times_s(self._metric) for rounds in self._sides)
            if not len(a) == len(b) == pairs:
                return None
            ratios = [second / first for first, second in zip(a, b, strict=True)]
            if measure.rounds is not None:
                if pairs == measure.rounds:
                    return geometric_mean(ratios)
            elif ratio := settled_ratio(ratios, self._threshold, out_of_time=spent >= 1):
                return ratio
        return None

    def _pair(self, order: tuple[TaskRounds, ...]) -> bool:
        """One round of each side. False if either ended badly."""
        with in_step(2, lambda number: self._schedule.worker(order[number], "steps"), take_turns=True) as ranks:
            sides = list(zip(ranks, order, strict=True))

            def going() -> bool:
                return not any(rank.ended for rank in ranks)

            while going() and not all(_has_enough(rank, rounds.job.measure) for rank, rounds in sides):
                for rank, rounds in sides:
                    if going() and (rounds.job.measure.iters is None or not _has_enough(rank, rounds.job.measure)):
                        _take_turn(rank, rounds.job)
                sides.reverse()  # A B B A: a steady drift then weighs the same on both
            for rank, rounds in sides:
                tell([rank] if going() else [], kind="finish")
                if going():
                    rounds.add(rank.reply)
        for rank, rounds in sides:
            if rank.ended:
                self._schedule.end(rounds, rank.ended)
        return going()


def _take_turn(rank: Rank, job: Job) -> None:
    measure, guide = job.measure, rank.guide
    if guide is None:
        tell([rank], kind="step", counts=[1])
    elif measure.iters is not None:
        tell([rank], kind="step", counts=[min(-(-measure.iters // BLOCKS), measure.iters - rank.iters)])
    else:
        counts = sampling.turn_counts(guide, measure.time, job.task.device_kind == "cpu")
        tell([rank], kind="step", counts=counts, wake=guide.each_s < measure.time / 2 and measure.warmup is None)


def _has_enough(rank: Rank, measure: Measure) -> bool:
    if measure.iters is not None:
        return rank.iters >= measure.iters
    # Counted in turns unless an iteration is slow: one stall must not end a pair that has few samples yet.
    slow = rank.steps >= 2 and sum(block.wall_s for block in rank.blocks) / rank.iters >= measure.time / 4
    return rank.steps >= BLOCKS or (slow and sum(block.timed_s for block in rank.blocks) >= measure.time)
