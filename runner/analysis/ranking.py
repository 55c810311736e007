"""Which results are rivals, and what their intervals allow one to say of who is fastest."""

from __future__ import annotations

import math

from runner.core.grouping import grouped
from runner.core.result import Result
from runner.core.same_work import ranking_key
from runner.render.labels import distinguishing, labels, result_fields
from runner.render.rows import Row

CLOSE = 0.10  # a tie is shown to be within this much

# The same work under another of these is another question, so they are ranked only where nothing else differs.
_CONDITIONS = (("device",), ("dtype", "tf32"), ("cache", "sync"), ("together",))


def ranked(results: list[Result]) -> list[list[Row]]:
    """The results in groups of rivals, the groups of one workload together."""
    fields = result_fields(results)
    rows = map(Row, results, fields, distinguishing(fields), labels(results))
    groups = [
        rivals
        for workload in grouped(rows, lambda row: row.result.task.workload).values()
        for same_work in grouped(workload, _work).values()
        for rivals in _like_with_like(same_work)
    ]
    for number, group in enumerate(groups):
        for row in group:
            row.rivalry = number
        _rank([row for row in group if row.timed and not row.result.declared.iterations])  # a stress test is no race
    return groups


def _work(row: Row) -> object:
    result = row.result
    return result.pair, "timeline" in result.details, ranking_key(result.task, result.declared)


def _like_with_like(rows: list[Row]) -> list[list[Row]]:
    timed = [{**row.result.task.flat(), "sweep": row.result.sweep} for row in rows if row.timed]
    differing = {name for each in timed for name in each if any(other.get(name) != each[name] for other in timed[:1])}
    differing |= {name for each in timed for name in timed[0].keys() - each.keys()}
    apart = [names for names in _CONDITIONS if differing.intersection(names)]
    if differing <= {name for names in apart for name in names}:
        del apart[:1]
    return list(grouped(rows, lambda row: tuple(row.fields[name] for names in apart for name in names)).values())


def _rank(rivals: list[Row]) -> None:
    if len(rivals) < 2:
        return
    fastest, *others = sorted(rivals, key=lambda row: row.metrics["time_s"])
    for row in rivals:
        row.ratio = row.metrics["time_s"] / fastest.metrics["time_s"]
    for row in others:
        row.standing = _standing(row, fastest)
    fastest.standing = next((word for word in ("unsure", "tie") if any(row.standing == word for row in others)), "")


def _standing(row: Row, fastest: Row) -> str:
    """Nothing if it is shown to be slower. The two intervals add up to that of the ratio as errors do."""
    if row.interval_s is None or fastest.interval_s is None:
        return "unsure"
    gap = math.log(row.metrics["time_s"] / fastest.metrics["time_s"])
    reach = math.hypot(*(math.log(each.metrics["time_hi_s"] / each.metrics["time_s"]) for each in (row, fastest)))
    paired = row.result.comparison or fastest.result.comparison or {}
    if paired.get("ratio_hi") and paired.get("metric", "time_s") == "time_s":  # `ab` has cancelled the drift in both
        reach = math.log(paired["ratio_hi"] / paired["ratio"])
    return "" if gap > reach else "tie" if gap + reach <= math.log1p(CLOSE) else "unsure"
