"""`measure.duration`: one unbroken round, with a timeline. What it keeps does not grow with its length."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple, Protocol

from runner.core.errors import WrongOutput
from runner.core.units import clock_time
from runner.host import machine
from runner.worker import sampling
from runner.worker.timer import Block, Timer

POINTS = 600
SHORTEST_POINT_S, LONGEST_BLOCK_S = 0.01, 0.05
CHECKING_SHARE = 0.02  # of the time: a device that rests cools down
MARK_S = 0.25  # between readings of the energy, and words with the parent
ENERGY_WINDOWS_S = (2.0, 1.0)  # the least for the second half to stand alone, and for the whole round to count


class Sensors(Protocol):
    def sense(self) -> dict[str, float]: ...

    def energy_j(self) -> float | None: ...


class _Mark(NamedTuple):
    at_s: float
    iters: int
    energy_j: float


@dataclass
class Endurance:
    timer: Timer
    duration_s: float
    sensors: Sensors | None
    recheck: Callable[[], object]  # the last output
    goes_on: Callable[[float], bool]  # is told the seconds that are left

    def __post_init__(self) -> None:
        self.timeline: list[dict[str, float]] = []
        self.elapsed_s = 0.0
        self._points: list[Block] = []
        self._marks: list[_Mark] = []
        self._iters = 0

    def run(self, last: Block) -> list[Block]:
        """Returns the second half, a block for each point. `last` was the warm-up's, and its output is checked."""
        self.recheck()
        machine.wait_until_idle()  # the threads of that check's BLAS would slow the burst
        point_s, now = max(self.duration_s / POINTS, SHORTEST_POINT_S), self.timer.clock
        began, check_at, tell_at, point_ends, point = now(), 0.0, 0.0, point_s, None
        self._mark()
        while True:
            last = self.timer.block(sampling.block_size(last, min(point_s, LONGEST_BLOCK_S)))
            point, self._iters, self.elapsed_s = _joined(point, last), self._iters + last.iters, now() - began
            ends = self.elapsed_s >= self.duration_s
            if self.elapsed_s >= tell_at:
                ends, tell_at = not self.goes_on(self.duration_s - self.elapsed_s) or ends, self.elapsed_s + MARK_S
            if ends or self.elapsed_s >= point_ends:
                self._add(point, ends)
                point, point_ends = None, self.elapsed_s + point_s
            if ends:
                return self._during(0.5, 1)
            if self.elapsed_s >= check_at:
                start = now()
                try:
                    self.recheck()
                except WrongOutput as wrong:
                    raise WrongOutput(f"right at first, but after {clock_time(self.elapsed_s)} {wrong}") from None
                check_at = self.elapsed_s + (now() - start) / CHECKING_SHARE

    def metrics(self) -> dict[str, float]:
        found = {}
        if len(self._points) > 1:
            burst_s, late_s = (median(each.each_s for each in self._during(*part)) for part in ((0, 0.1), (0.9, 1)))
            found = {"burst_time_s": burst_s, "drift_pct": 100 * (late_s / burst_s - 1)}
        half = [mark for mark in self._marks if mark.at_s >= self.elapsed_s / 2]
        for marks, least_s in zip((half, self._marks), ENERGY_WINDOWS_S, strict=True):
            length_s, iters, used_j = (b - a for a, b in zip(marks[0], marks[-1], strict=True)) if marks else (0, 0, 0)
            if length_s >= least_s and used_j > 0:
                own = {} if self.timer.untimed else {"energy_j": used_j / iters}  # not with a cache's eviction in it
                return found | own | {"power_w": used_j / length_s}
        return found

    def _add(self, point: Block, is_last: bool) -> None:
        self._points.append(point)
        sensed = self.sensors.sense() if self.sensors else {}
        self.timeline.append({"at_s": self.elapsed_s, "time_s": point.each_s, **sensed})
        if self._marks and (is_last or self.elapsed_s >= self._marks[-1].at_s + 2 * MARK_S):
            before = self._marks[-1]
            self._mark()
            if (length_s := self._marks[-1].at_s - before.at_s) >= MARK_S:  # for a device that has only the counter
                self.timeline[-1].setdefault("power_w", (self._marks[-1].energy_j - before.energy_j) / length_s)

    def _mark(self) -> None:
        if self.sensors and (energy_j := self.sensors.energy_j()) is not None:
            self._marks.append(_Mark(self.elapsed_s, self._iters, energy_j))

    def _during(self, start: float, end: float) -> list[Block]:
        """The points that overlap this share of the round."""
        ends = [each["at_s"] / self.elapsed_s for each in self.timeline]
        return [each for each, a, b in zip(self._points, [0, *ends], ends, strict=False) if a < end and b > start]


def _joined(first: Block | None, second: Block) -> Block:
    if first is None:
        return second
    phases_s = Counter(first.phases_s) + Counter(second.phases_s)
    times = (first.timed_s + second.timed_s, first.queue_s + second.queue_s, first.wall_s + second.wall_s)
    return Block(first.iters + second.iters, *times, dict(phases_s))
