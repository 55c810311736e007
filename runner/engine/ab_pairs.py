"""`tensorbench ab`: pairs of live processes take turns in short blocks, so that the machine's drift cancels."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Iterator

from runner.core.result import Result
from runner.core.statistics import Estimate, geometric_mean
from runner.core.task import Job
from runner.core.verdict import verdict
from runner.engine.rounds import MIN_ROUNDS, TaskRounds
from runner.engine.schedule import Schedule
from runner.engine.worker_handle import Ended, Worker
from runner.worker.channel import Message
from runner.worker.sampling import BLOCKS

# Looking at the data after every pair would find a difference sooner or later. So there are few looks, and their
# chances of a false alarm add up to 5%.
LOOKS = (6, 9, 13, 19, 28, 42)
LOOK_ALPHA = 0.005
LAST_ALPHA = 0.05 - len(LOOKS) * LOOK_ALPHA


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
            elif spent >= 1 and pairs >= MIN_ROUNDS:
                return geometric_mean(ratios, LAST_ALPHA if pairs > LOOKS[0] else 0.05)
            elif (
                pairs in LOOKS
                and verdict(early := geometric_mean(ratios, LOOK_ALPHA), self._threshold) != "inconclusive"
            ):
                return early
        return None

    def _pair(self, order: tuple[TaskRounds, ...]) -> bool:
        """One round of each side. False if either ended badly."""
        with contextlib.suppress(Ended), contextlib.ExitStack() as stack:
            sides = []
            for rounds in order:
                with self._blaming(rounds):
                    sides.append(_Side(rounds, stack.enter_context(self._schedule.worker(rounds, "turns"))))
                    sides[-1].hear()
            for side, iters in self._turns(sides):
                with self._blaming(side.rounds):
                    side.take_turn(iters)
            for side in sides:
                with self._blaming(side.rounds):
                    side.rounds.add(side.ask(kind="finish"))
            return True
        return False

    def _turns(self, sides: list[_Side]) -> Iterator[tuple[_Side, int | None]]:
        """A B B A: a steady drift then weighs the same on both."""
        while any(not side.has_enough() for side in sides):
            for side in sides:
                if side.rounds.job.measure.iters is None or not side.has_enough():
                    yield side, side.next_iters()
            sides = sides[::-1]

    @contextlib.contextmanager
    def _blaming(self, rounds: TaskRounds) -> Iterator[None]:
        try:
            yield
        except Ended as ended:
            self._schedule.end(rounds, ended)
            raise


class _Side:
    def __init__(self, rounds: TaskRounds, worker: Worker) -> None:
        self.rounds, self._worker, self._measure = rounds, worker, rounds.job.measure
        self._turns = self._iters = 0
        self._timed_s = self._wall_s = 0.0

    def hear(self) -> Message:
        message = self._worker.receive()
        self._worker.signal(signal.SIGSTOP)  # an idle thread pool spins, and would take a core from the rival
        self._stopped_at = time.monotonic()
        return message

    def ask(self, **order: object) -> Message:
        self._worker.deadline += time.monotonic() - self._stopped_at
        self._worker.signal(signal.SIGCONT)
        self._worker.send(**order)
        return self.hear()

    def take_turn(self, iters: int | None) -> None:
        reply = self.ask(kind="turn", iters=iters)
        self._turns += 1
        self._iters += reply["iters"]
        self._timed_s += reply["timed_s"]
        self._wall_s += reply["wall_s"]

    def next_iters(self) -> int | None:
        total = self._measure.iters
        return None if total is None else min(-(-total // BLOCKS), total - self._iters)

    def has_enough(self) -> bool:
        if self._measure.iters is not None:
            return self._iters >= self._measure.iters
        # Counted in turns unless an iteration is slow: one stall must not end a pair that has few samples yet.
        slow = self._turns >= 2 and self._wall_s / self._iters >= self._measure.time / 4
        return self._turns >= BLOCKS or (slow and self._timed_s >= self._measure.time)
