"""The plan for `measure.duration`: one unbroken round, with a timeline. Its memory does not grow with its length."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from statistics import median
from typing import NamedTuple, Protocol

from runner.core.errors import WrongOutput
from runner.core.percentiles import added
from runner.core.units import clock_time
from runner.worker.sampling import Plan, block_size
from runner.worker.timer import Block, Step, Timer

POINTS = 600  # the most that a timeline has
SHORTEST_POINT_S, LONGEST_BLOCK_S = 0.01, 0.05
CHECKING_SHARE = 0.02  # checks may take this share of the time. It is small because an idle device cools down
NEWS_S = 0.25  # the parent is told the progress this often, and the energy is read half as often
# Energy is taken over the second half of the round if that lasts the first of these, and else over the whole round if
# that lasts the second. The counters are too coarse for less.
ENERGY_WINDOWS_S = (2.0, 1.0)


class Sensors(Protocol):
    def sense(self) -> dict[str, float]: ...

    def energy_j(self) -> float | None: ...


class _EnergyReading(NamedTuple):
    at_s: float
    iters: int
    energy_j: float


class SustainedRun(Plan):
    """Its blocks are the points of the timeline, each of which joins all the blocks of a stretch of time."""

    def __init__(
        self,
        timer: Timer,
        first: Block,
        duration_s: float,
        sensors: Sensors | None,
        check: Callable[[], object],
        may_go_on: Callable[[float], bool],
    ) -> None:
        """`check` checks the timer's last output. `may_go_on` is told the seconds that are left, and may say no."""
        self._timer, self._last, self._duration_s = timer, first, duration_s
        self._sensors, self._check, self._may_go_on = sensors, check, may_go_on
        self.blocks, self.timeline = [], list[dict[str, float]]()
        self._point: Block | None = None  # the one that is being filled
        self._point_s = self._point_ends_s = max(duration_s / POINTS, SHORTEST_POINT_S)
        self._energy: list[_EnergyReading] = []
        self._began, self._iters, self._has_ended = timer.clock(), 0, False
        self.elapsed_s = self._next_check_s = self._next_news_s = 0.0
        self._read_energy()

    def is_done(self) -> bool:
        return self._has_ended

    def next_step(self) -> Step:
        return Step([block_size(self._last, min(self._point_s, LONGEST_BLOCK_S))])

    def add(self, blocks: list[Block]) -> None:
        self._last, self.elapsed_s = blocks[0], self._timer.clock() - self._began
        self._point, self._iters = _joined(self._point, self._last), self._iters + self._last.iters
        self._has_ended = self.elapsed_s >= self._duration_s
        if self.elapsed_s >= self._next_news_s:
            self._has_ended |= not self._may_go_on(self._duration_s - self.elapsed_s)
            self._next_news_s = self.elapsed_s + NEWS_S
        if self._has_ended or self.elapsed_s >= self._point_ends_s:
            self._end_point(self._point)
        if not self._has_ended and self.elapsed_s >= self._next_check_s:
            start = self._timer.clock()
            try:
                self._check()
            except WrongOutput as wrong:
                raise WrongOutput(f"right at first, but after {clock_time(self.elapsed_s)} {wrong}") from None
            self._next_check_s = self.elapsed_s + (self._timer.clock() - start) / CHECKING_SHARE

    def points_between(self, start: float, end: float) -> list[Block]:
        """Returns the points that overlap a part of the round, such as 0.5 to 1 for the second half."""
        ends = [point["at_s"] / self.elapsed_s for point in self.timeline]
        return [point for point, a, b in zip(self.blocks, [0, *ends], ends, strict=False) if a < end and b > start]

    def metrics(self) -> dict[str, float]:
        metrics = {}
        if len(self.blocks) > 1:
            burst_s = median(point.iteration_s for point in self.points_between(0, 0.1))
            late_s = median(point.iteration_s for point in self.points_between(0.9, 1))
            metrics = {"burst_time_s": burst_s, "drift_pct": 100 * (late_s / burst_s - 1)}
        second_half = [reading for reading in self._energy if reading.at_s >= self.elapsed_s / 2]
        for readings, least_s in zip((second_half, self._energy), ENERGY_WINDOWS_S, strict=True):
            if not readings:
                continue
            length_s, iters, used_j = (last - first for first, last in zip(readings[0], readings[-1], strict=True))
            if length_s >= least_s and used_j > 0:
                if not self._timer.untimed:  # or an iteration's energy would include untimed work, such as evicting
                    metrics["energy_j"] = used_j / iters
                return metrics | {"power_w": used_j / length_s}
        return metrics

    def _end_point(self, point: Block) -> None:
        self.blocks.append(point)
        self._point, self._point_ends_s = None, self.elapsed_s + self._point_s
        sensed = self._sensors.sense() if self._sensors else {}
        self.timeline.append({"at_s": self.elapsed_s, "time_s": point.iteration_s, **sensed})
        if self._energy and (self._has_ended or self.elapsed_s >= self._energy[-1].at_s + 2 * NEWS_S):
            before = self._energy[-1]
            self._read_energy()
            if (length_s := self._energy[-1].at_s - before.at_s) >= NEWS_S:  # for a device with no sensor of power
                self.timeline[-1].setdefault("power_w", (self._energy[-1].energy_j - before.energy_j) / length_s)

    def _read_energy(self) -> None:
        if self._sensors and (energy_j := self._sensors.energy_j()) is not None:
            self._energy.append(_EnergyReading(self.elapsed_s, self._iters, energy_j))


def _joined(first: Block | None, second: Block) -> Block:
    if first is None:
        return second
    phases_s = Counter(first.phases_s) + Counter(second.phases_s)
    times = (first.timed_s + second.timed_s, first.queue_s + second.queue_s, first.wall_s + second.wall_s)
    return Block(first.iters + second.iters, *times, dict(phases_s), added([first.calls_s, second.calls_s]))
