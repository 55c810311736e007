"""Compares two results: those of one task in two sweeps, or those of the two sides of `ab`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, median_high
from typing import Any, Self

from runner.core.errors import UsageError, suggest
from runner.core.grouping import grouped
from runner.core.result import Result
from runner.core.same_work import work_key
from runner.core.statistics import Estimate, around, ratio_half_width
from runner.core.task import Task, from_fields
from runner.core.verdict import unmeasured, verdict

# A machine's speed drifts between two sweeps. Timing a fixed reference operation shows some of that drift, but not
# what other programs' use of the memory and of the other cores causes. An interval therefore allows for at least
# this much drift, or for a multiple of the deviation between rounds if that is more.
DRIFT_FLOOR, ACCELERATOR_DRIFT_FLOOR = 0.05, 0.02
DRIFT_PER_DEVIATION = 1.5

# `--ignore` also takes config keys. This maps the start of such a key to the start of the task's field.
_FIELD_PREFIXES = {"workload.": "options.", "measure.": "", "framework.": "", "device.index": "device"}


@dataclass(frozen=True)
class Comparison:
    """The verdict on two results. `ratio` is B's time divided by A's, and the other two ratios bound its interval."""

    a: Result | None  # a side is None if only the other sweep has the task
    b: Result | None
    verdict: str
    ratio: float | None = None
    ratio_lo: float | None = None
    ratio_hi: float | None = None

    @classmethod
    def of(cls, a: Result | None, b: Result | None, ratio: Estimate | None, threshold: float) -> Self:
        """Derives the verdict from the ratio, or from the two statuses if there is no ratio."""
        if ratio is not None:
            return cls(a, b, verdict(ratio, threshold), ratio.value, ratio.lo, ratio.hi)
        return cls(a, b, unmeasured(a.status if a else None, b.status if b else None, live=False))

    @classmethod
    def stored(cls, results: Sequence[Result]) -> list[Self]:
        """Returns the comparisons that `ab` made of these results. It stores each one in the result of side B."""
        sides_a = {(result.sweep, result.pair): result for result in results if result.side == "a"}
        return [
            from_fields(cls, {**b.comparison, "a": sides_a.get((b.sweep, b.pair)), "b": b})
            for b in results
            if b.comparison
        ]

    @property
    def checked(self) -> bool:
        """Is true if B's output was compared with A's or with a reference's."""
        return self.b is not None and self.b.checked

    @property
    def doubts(self) -> list[str]:
        """Lists the signs that B may not do the work on every call, for code where that cannot be checked."""
        return self.b.details.get("doubts", []) if self.b else []

    @property
    def label(self) -> str | None:
        """Gives the user's label for the task, or both labels if the sides have different ones."""
        return " → ".join(dict.fromkeys(side.label for side in (self.a, self.b) if side and side.label)) or None

    def to_json(self) -> dict[str, Any]:
        tasks = {"a": self.a.task.to_json() if self.a else None, "b": self.b.task.to_json() if self.b else None}
        names = ("ratio", "ratio_lo", "ratio_hi", "verdict", "checked", "doubts", "label")
        return tasks | {name: getattr(self, name) for name in names}


def compare(old: list[Result], new: list[Result], ignore: list[str], metric: str, threshold: float) -> list[Comparison]:
    """Compares two sweeps task by task. Two tasks still match if they differ only in the fields in `ignore`."""
    ignored = _ignored_fields(ignore, [result.task for result in (*old, *new)])
    return [
        Comparison.of(a, b, stored_ratio(a, b, metric) if a and b else None, threshold)
        for a, b in _matches(old, new, ignored)
    ]


def stored_ratio(a: Result, b: Result, metric: str) -> Estimate | None:
    """Returns B's time over A's as it was measured, in an interval that is widened for the drift between sweeps."""
    if metric not in a.metrics or metric not in b.metrics:
        return None
    ratio = b.metrics[metric] / a.metrics[metric]
    times_a, times_b = ([time_s for round_ in side.rounds if (time_s := round_.time_of(metric))] for side in (a, b))
    if (half_width := ratio_half_width(times_a, times_b)) is None:
        return Estimate(ratio)
    floor = DRIFT_FLOOR if _either_on_cpu(a, b) else ACCELERATOR_DRIFT_FLOOR
    unseen_drift = max(floor, DRIFT_PER_DEVIATION * fmean([_log_deviation(times_a), _log_deviation(times_b)]))
    seen_drift = abs(math.log(machine_drift([(a, b)]) or 1))
    return around(math.log(ratio), math.hypot(half_width, unseen_drift) + seen_drift)


def machine_drift(pairs: list[tuple[Result, Result]]) -> float | None:
    """Returns how many times longer the reference operation took for the second results than for the first.

    The operation runs on the CPU, so pairs that ran only on accelerators are left out.
    """
    log_ratios = [
        math.log(b.metrics["reference_s"] / a.metrics["reference_s"])
        for a, b in pairs
        if "reference_s" in a.metrics and "reference_s" in b.metrics and _either_on_cpu(a, b)
    ]
    return math.exp(fmean(log_ratios)) if log_ratios else None


def _either_on_cpu(a: Result, b: Result) -> bool:
    return "cpu" in (a.task.device_kind, b.task.device_kind)


def _log_deviation(times_s: list[float]) -> float:
    """Estimates the standard deviation of the times' logarithms. It uses medians, which an outlier cannot move."""
    logs = list(map(math.log, times_s))
    middle = median_high(logs)
    return 1.48 * median_high(abs(value - middle) for value in logs)


def _ignored_fields(keys: list[str], tasks: list[Task]) -> set[str]:
    """Returns the tasks' fields that the values of `--ignore` name. The interpreter is always ignored."""
    known = {"options", "env", "compile", *(name for task in tasks for name in task.flat())}
    ignored = {"python"}
    for key in keys:
        name = next((key.replace(old, new, 1) for old, new in _FIELD_PREFIXES.items() if key.startswith(old)), key)
        name = name if name in known else f"options.{name}"
        if not any(field == name or field.startswith(f"{name}.") for field in known):
            raise UsageError(f"--ignore {key}: these tasks have no such field. {suggest(key, known)}")
        ignored.add(name)
    return ignored


def _matches(old: list[Result], new: list[Result], ignored: set[str]) -> Iterator[tuple[Result | None, Result | None]]:
    """Pairs each old result with the new ones that do the same work. A result with no match is paired with None.

    Ignoring a field can leave several candidates. Then the very same task is preferred, and if it is not among
    them, every candidate is paired.
    """
    new_by_work = grouped(new, lambda b: work_key(b.task, b.declared, ignored))
    matched = set()
    for a in old:
        candidates = new_by_work.get(work_key(a.task, a.declared, ignored), [])
        same_key = [b for b in candidates if b.key == a.key]
        # A key includes the number of an `ab` pair, which can differ between two sweeps.
        same_task = [b for b in candidates if (b.task, b.side) == (a.task, a.side)]
        for b in same_key or same_task or candidates:
            matched.add(b.key)
            yield a, b
        if not candidates:
            yield a, None
    yield from ((None, b) for b in new if b.key not in matched)
