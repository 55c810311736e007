"""Finds the largest size that stays within a limit, such as the largest batch whose p99 is under 50 ms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.core.grouping import grouped
from runner.core.metrics import METRICS
from runner.core.result import Result
from runner.core.same_work import work_key


@dataclass(frozen=True)
class SizeSeries:
    """Results that differ only in their size and have the same pass marks, smallest first."""

    results: list[Result]

    @property
    def largest_passing(self) -> Result | None:
        return next((result for result in reversed(self.results) if _meets_marks(result)), None)

    @property
    def unmeasured(self) -> list[Result]:
        """Gives the results at larger sizes than the largest passing one that have no figure to judge."""
        return [result for result in self.results if result.task.size > self._passing_size and not _is_judged(result)]

    @property
    def smaller_failing(self) -> list[Result]:
        return [result for result in self.results if result.task.size < self._passing_size and not _meets_marks(result)]

    @property
    def _passing_size(self) -> int:
        return self.largest_passing.task.size if self.largest_passing else 0


def size_series(results: Sequence[Result]) -> list[SizeSeries]:
    """Returns each series of two or more sizes that has an upper limit on a time or on memory."""
    by_workload = grouped(filter(limited_metrics, results), lambda result: (result.sweep, result.task.workload))
    return [
        SizeSeries(sorted(group, key=lambda result: result.task.size))
        for alike in by_workload.values()
        for group in _split_by_all_but_size(alike)
        if len({result.task.size for result in group}) > 1 and any(map(_is_judged, group))
    ]


def limited_metrics(result: Result) -> list[str]:
    """Returns the times and amounts of memory on which the result has an upper limit."""
    return [name for name, marks in result.expect.items() if "max" in marks and METRICS[name].unit in ("s", "B")]


def _split_by_all_but_size(results: list[Result]) -> list[list[Result]]:
    """An option that equals the size in every result, such as mm's `m`, counts as part of the size."""
    options = [name for name in results[0].task.flat() if name.startswith("options.")]
    sized = [name for name in options if all(r.task.flat().get(name) == r.task.size for r in results)]

    def key(result: Result) -> object:
        work = work_key(replace(result.task, size=0), result.declared, sized)
        return work, result.node, result.side, str(result.expect)

    return list(grouped(results, key).values())


def _is_judged(result: Result) -> bool:
    return result.status == "ok" and all(name in result.metrics for name in limited_metrics(result))


def _meets_marks(result: Result) -> bool:
    return _is_judged(result) and not result.missed
