"""Reads the pass marks under `expect`. A mark on a time or on memory may have a unit."""

from __future__ import annotations

from runner.config.values.schema import Marks
from runner.config.values.sizes import parse_bytes, parse_seconds
from runner.core.errors import UsageError, suggest
from runner.core.metrics import METRICS, mark_text
from runner.core.task import field_values

# For each unit of a metric: what reads a mark, and how to write one.
_READERS = {
    "s": (parse_seconds, "a time, such as 0.05, 50ms or 200us"),
    "B": (parse_bytes, "bytes, such as 1e6 or 2GB"),
}


def pass_marks(expect: dict[str, Marks]) -> dict[str, dict[str, float]]:
    """Returns the marks that are set, as plain numbers in each metric's own unit."""
    found = {}
    for metric, marks in expect.items():
        if metric not in METRICS:
            raise UsageError(f"expect.{metric} names no metric. {suggest(metric, METRICS)}")
        ends = {end: _number(metric, end, mark) for end, mark in field_values(marks).items() if mark is not None}
        if len(ends) == 2 and ends["min"] > ends["max"]:
            least, most = (mark_text(metric, end, ends[end]) for end in ("min", "max"))
            raise UsageError(f"{least} is above {most}, so nothing can pass.")
        if ends:
            found[metric] = ends
    return found


def _number(metric: str, end: str, mark: float | str) -> float:
    if not isinstance(mark, str):
        return mark
    read, form = _READERS.get(METRICS[metric].unit, (None, "a number, with no unit"))
    if read is None or (number := read(mark)) is None:
        raise UsageError(f"expect.{metric}.{end}={mark} is not valid: it takes {form}.")
    return number
