"""Two results of one task, or of two variants, side by side."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

from runner.core.errors import UsageError, suggest
from runner.core.result import Result
from runner.core.same_work import work_key
from runner.core.statistics import Estimate, around, ratio_half_width
from runner.core.task import Task, from_fields
from runner.core.verdict import unmeasured, verdict

# Between two sweeps a machine drifts in ways that the reference operation does not feel: its neighbours' use of the
# memory and of the other cores. An interval allows for this much, or for a multiple of what rounds differ by.
DRIFT_FLOOR, ACCELERATOR_DRIFT_FLOOR = 0.05, 0.02
DRIFT_PER_DEVIATION = 1.5


@dataclass(frozen=True)
class Comparison:
    """B's time over A's, with its interval."""

    a: Result | None
    b: Result | None
    verdict: str
    ratio: float | None = None
    ratio_lo: float | None = None
    ratio_hi: float | None = None

    @classmethod
    def of(cls, a: Result | None, b: Result | None, ratio: Estimate | None, threshold: float) -> Self:
        if ratio is not None:
            return cls(a, b, verdict(ratio, threshold), ratio.value, ratio.lo, ratio.hi)
        return cls(a, b, unmeasured(a.status if a else None, b.status if b else None, live=False))

    @classmethod
    def stored(cls, results: Sequence[Result]) -> list[Self]:
        """Those that `ab` made, whose side B has kept each."""
        firsts = {(each.sweep, each.pair): each for each in results if each.side == "a"}
        return [
            from_fields(cls, {**b.comparison, "a": firsts.get((b.sweep, b.pair)), "b": b})
            for b in results
            if b.comparison
        ]

    @property
    def checked(self) -> bool:
        """Whether B's output was compared with A's or a reference's."""
        return self.b is not None and self.b.checked

    @property
    def doubts(self) -> list[str]:
        """That B does the work each time, where that cannot be proved."""
        return self.b.details.get("doubts", []) if self.b else []

    @property
    def label(self) -> str | None:
        return " → ".join(dict.fromkeys(side.label for side in (self.a, self.b) if side and side.label)) or None

    def to_json(self) -> dict[str, Any]:
        tasks = {"a": self.a and self.a.task.to_json(), "b": self.b and self.b.task.to_json()}
        names = ("ratio", "ratio_lo", "ratio_hi", "verdict", "checked", "doubts", "label")
        return tasks | {name: getattr(self, name) for name in names}


def compare(old: list[Result], new: list[Result], ignore: list[str], metric: str, threshold: float) -> list[Comparison]:
    ignored = _ignored_fields(ignore, [result.task for result in (*old, *new)])
    return [
        Comparison.of(a, b, stored_ratio(a, b, metric) if a and b else None, threshold)
        for a, b in _matches(old, new, ignored)
    ]


def stored_ratio(a: Result, b: Result, metric: str) -> Estimate | None:
    """The ratio as measured, in an interval widened for the drift between two sweeps."""
    if metric not in a.metrics or metric not in b.metrics:
        return None
    value = b.metrics[metric] / a.metrics[metric]
    times = [[time_s for each in result.rounds if (time_s := each.time_of(metric))] for result in (a, b)]
    if (half_width := ratio_half_width(times[0], times[1])) is None:
        return Estimate(value)
    floor = DRIFT_FLOOR if _on_cpu(a, b) else ACCELERATOR_DRIFT_FLOOR
    unseen = max(floor, DRIFT_PER_DEVIATION * fmean(map(_deviation, times)))
    return around(math.log(value), math.hypot(half_width, unseen) + abs(math.log(machine_drift([(a, b)]) or 1)))


def machine_drift(pairs: list[tuple[Result, Result]]) -> float | None:
    """How much longer the reference operation took beside the second results than beside the first, on a CPU."""
    logs = [
        math.log(b.metrics["reference_s"] / a.metrics["reference_s"])
        for a, b in pairs
        if "reference_s" in a.metrics and "reference_s" in b.metrics and _on_cpu(a, b)
    ]
    return math.exp(fmean(logs)) if logs else None


def _on_cpu(*results: Result) -> bool:
    return any(each.task.device_kind == "cpu" for each in results)


def _deviation(times: list[float]) -> float:
    logs = sorted(map(math.log, times))
    middle = logs[len(logs) // 2]
    return 1.48 * sorted(abs(each - middle) for each in logs)[len(logs) // 2]  # from the median, to resist outliers


def _ignored_fields(names: list[str], tasks: list[Task]) -> set[str]:
    """Takes a field by its name in a task or by its config key."""
    known = {"options", "env", "compile", *(name for task in tasks for name in task.flat())}
    spellings = {"workload.": "options.", "measure.": "", "framework.": "", "device.index": "device"}
    ignored = {"python"}
    for given in names:
        name = next((given.replace(key, field, 1) for key, field in spellings.items() if given.startswith(key)), given)
        name = name if name in known else f"options.{name}"
        if not any(each == name or each.startswith(f"{name}.") for each in known):
            raise UsageError(f"--ignore {given}: these tasks have no such field. {suggest(given, known)}")
        ignored.add(name)
    return ignored


def _matches(old: list[Result], new: list[Result], ignored: set[str]) -> Iterator[tuple[Result | None, Result | None]]:
    """Where ignoring a field leaves several candidates, the very same task is preferred; else every pair is shown."""
    candidates: dict[str, list[Result]] = defaultdict(list)
    for result in new:
        candidates[work_key(result.task, result.declared, ignored)].append(result)
    matched = set()
    for a in old:
        found = candidates[work_key(a.task, a.declared, ignored)]
        twins = [each for each in found if (each.task, each.side) == (a.task, a.side)]  # pairs may be numbered anew
        for b in [each for each in found if each.key == a.key] or twins or found:
            matched.add(b.key)
            yield a, b
        if not found:
            yield a, None
    yield from ((None, b) for b in new if b.key not in matched)
