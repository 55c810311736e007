"""Results as the table and the report show them: ranked among those that do the same work, with figures as text."""

from __future__ import annotations

from dataclasses import dataclass

from runner.analysis.labels import Fields, distinguishing, field_labels, grouped, result_fields
from runner.core.result import Result
from runner.core.units import RATE_UNITS, duration, figure, rate

# Options that choose how the work is done rather than what it is, so rows that differ in them are rivals.
_WAYS = frozenset(
    f"options.{name}"
    for name in (
        *("out", "layout", "chain", "source", "pinned", "peer"),
        *("function", "reference", "flops", "bytes", "tolerance"),
    )
)


def names_work(field: str) -> bool:
    return field in ("workload", "size") or (field.startswith("options.") and field not in _WAYS)


def times(ratio: float) -> str:
    return f"{figure(ratio)}×"


@dataclass
class Row:
    result: Result
    fields: Fields
    own: Fields  # those of its fields that vary
    label: str
    ratio: float | None = None  # its time over that of the fastest in its group; None without a rival
    tied: bool = False  # with the fastest, or for the fastest with any other

    @property
    def metrics(self) -> dict[str, float]:
        return self.result.metrics

    @property
    def timed(self) -> bool:
        return self.result.status == "ok" and self.metrics.get("time_s", 0) > 0

    @property
    def interval_s(self) -> tuple[float, float] | None:
        if self.timed and "time_lo_s" in self.metrics and "time_hi_s" in self.metrics:
            return self.metrics["time_lo_s"], self.metrics["time_hi_s"]
        return None

    @property
    def time(self) -> str:
        return duration(self.metrics["time_s"]) if self.timed else ""

    @property
    def spread(self) -> str:
        if self.interval_s is None:
            return ""
        # The interval is a factor either way, so its upper side is the wider, and "±" stops making sense at 100%.
        factor = self.interval_s[1] / self.metrics["time_s"]
        if factor >= 1.995:
            return f"×÷{factor:.1f}" if factor < 9.95 else f"×÷{factor:,.0f}"
        percent = 100 * (factor - 1)
        return f"±{percent:.1f}%" if percent < 9.95 else f"±{percent:.0f}%"

    @property
    def rate(self) -> str:
        known = [name for name in (self.result.headline, *RATE_UNITS) if name and self.metrics.get(name)]
        return rate(known[0], self.metrics[known[0]]) if self.timed and known else ""

    @property
    def versus(self) -> str:
        return "" if self.ratio is None else times(self.ratio) + " tie" * self.tied

    @property
    def roof(self) -> str:
        percent = self.metrics.get("roofline_pct")
        if percent is None or not self.timed:
            return ""
        return "<1%" if percent < 1 else f"{percent:.0f}%"

    @property
    def bound(self) -> str:
        return (self.result.bound or "") if self.timed else ""

    @property
    def copies(self) -> str:
        return f"{self.metrics['copies']:,.0f}" if "copies" in self.metrics else ""

    @property
    def mismatches(self) -> str:
        return f"{self.metrics['mismatches']:,.0f}" if "mismatches" in self.metrics else ""

    @property
    def marks(self) -> str:
        unchecked = self.result.status == "ok" and not self.result.checked
        return " ".join(["MISSED"] * bool(self.result.missed) + ["unchecked"] * unchecked)


def ranked(results: list[Result]) -> list[list[Row]]:
    """The results in groups that do the same work, the groups of one workload together."""
    fields = result_fields(results)
    rows = map(Row, results, fields, distinguishing(fields), field_labels(fields))
    groups = [
        group
        for workload in grouped(rows, lambda row: row.result.task.workload).values()
        for group in grouped(workload, _work).values()
    ]
    for group in groups:
        # A stress test runs once, so it never has an interval and every ranking of it would be a tie.
        _rank([row for row in group if row.timed and not row.copies])
    return groups


def _work(row: Row) -> object:
    # Straight from the task: whether an option was given or follows the size makes no difference to the work.
    work = sorted((name, str(value)) for name, value in row.result.task.flat().items() if names_work(name))
    return row.result.pair, tuple(work)


def _rank(rivals: list[Row]) -> None:
    if len(rivals) < 2:
        return
    fastest = min(rivals, key=lambda row: row.metrics["time_s"])
    for row in rivals:
        row.ratio = row.metrics["time_s"] / fastest.metrics["time_s"]
        if row is not fastest and _overlap(row, fastest):
            row.tied = fastest.tied = True


def _overlap(slower: Row, faster: Row) -> bool:
    return slower.interval_s is None or faster.interval_s is None or slower.interval_s[0] <= faster.interval_s[1]
