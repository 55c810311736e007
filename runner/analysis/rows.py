"""Results as the table and the report show them: ranked among those that do the same work, with figures as text."""

from __future__ import annotations

from dataclasses import dataclass

from runner.analysis.labels import Fields, distinguishing, grouped, labels, result_fields
from runner.core.metrics import METRICS, RATES
from runner.core.result import Result
from runner.core.units import figure, reach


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

    def names_work(self, field: str) -> bool:
        option = field.removeprefix("options.")
        return field in ("workload", "size") or (option != field and option not in self.result.declared.settings)

    def text(self, metric: str) -> str:
        shown = metric in self.metrics and (self.timed or not METRICS[metric].unit)  # counts hold for a wrong result
        return METRICS[metric].text(self.metrics[metric]) if shown else ""

    @property
    def spread(self) -> str:
        return reach(self.interval_s[1] / self.metrics["time_s"]) if self.interval_s else ""

    @property
    def rate(self) -> str:
        return next((self.text(name) for name in (self.result.headline, *RATES) if name and self.metrics.get(name)), "")

    @property
    def versus(self) -> str:
        return "" if self.ratio is None else times(self.ratio) + " tie" * self.tied

    @property
    def marks(self) -> str:
        unchecked = self.result.status == "ok" and not self.result.checked
        return " ".join(["MISSED"] * bool(self.result.missed) + ["unchecked"] * unchecked)


def ranked(results: list[Result]) -> list[list[Row]]:
    """The results in groups that do the same work, the groups of one workload together."""
    fields = result_fields(results)
    rows = map(Row, results, fields, distinguishing(fields), labels(results))
    groups = [
        group
        for workload in grouped(rows, lambda row: row.result.task.workload).values()
        for group in grouped(workload, _work).values()
    ]
    for group in groups:
        # A stress test runs once, so it never has an interval and every ranking of it would be a tie.
        _rank([row for row in group if row.timed and not row.result.declared.processes])
    return groups


def _work(row: Row) -> object:
    # Straight from the task: whether an option was given or follows the size makes no difference to the work.
    work = sorted((name, str(value)) for name, value in row.result.task.flat().items() if row.names_work(name))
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
