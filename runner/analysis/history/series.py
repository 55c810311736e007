"""Arranges the results of many sweeps into one series for each task on each host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from runner.analysis.history.steps import Step, steps
from runner.core.grouping import grouped
from runner.core.result import Result
from runner.core.same_work import work_key
from runner.storage.folder import SweepFolder

THRESHOLD = 0.03


@dataclass(frozen=True)
class Series:
    """The results of one task on one host, oldest first, and the steps in their times."""

    results: list[Result]
    times_s: list[float]
    steps: list[Step]


def history(sweeps: Mapping[str, SweepFolder], results: Sequence[Result], threshold: float = THRESHOLD) -> list[Series]:
    """Returns every series, even those of one result. `sweeps` maps each result's `sweep` to its folder.

    The sides of `ab` are left out, because one may be another revision and the two share the machine. Results of
    `measure.duration`, which have a timeline, measure sustained speed and so form a series of their own.
    """
    timed = [r for r in results if r.metrics.get("time_s") and not r.side and not r.is_unfinished]
    timed.sort(key=lambda result: sweeps[result.sweep].manifest.created_at)
    all_series = []
    for group in grouped(timed, lambda r: (r.host, work_key(r.task, r.declared, []), "timeline" in r.details)).values():
        times_s = [result.metrics["time_s"] for result in group]
        all_series.append(Series(group, times_s, steps(times_s, threshold)))
    return all_series
