"""What there is to say about results besides their figures: reasons, missed pass marks and warnings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from runner.analysis.labels import grouped
from runner.analysis.rows import Row

KINDS = ("wrong", "failed", "missed", "skipped", "warning")  # gravest first
_COUNTED = ("ok", "wrong", "failed", "skipped", "pending")


@dataclass(frozen=True)
class Note:
    kind: str
    message: str
    labels: list[str]  # of the rows that it is about


def notes(rows: list[Row]) -> list[Note]:
    """One note for each distinct message."""
    said = [(kind, message, row.label) for row in rows for kind, message in _messages(row)]
    found = [
        Note(kind, message, [label for _, _, label in group])
        for (kind, message), group in grouped(said, lambda each: each[:2]).items()
    ]
    return sorted(found, key=lambda note: KINDS.index(note.kind))


def status_counts(rows: list[Row]) -> dict[str, int]:
    """How many rows have each status that occurs, and how many `missed` a pass mark."""
    statuses: Counter[str] = Counter(row.result.status for row in rows)
    counts = {status: statuses[status] for status in _COUNTED}
    counts["missed"] = sum(bool(row.result.missed) for row in rows)
    return {name: count for name, count in counts.items() if count}


def _messages(row: Row) -> Iterator[tuple[str, str]]:
    result = row.result
    if result.status in KINDS:
        yield result.status, result.reason or "no reason was recorded"
    for message in result.missed:
        yield "missed", message
    for message in result.warnings:
        yield "warning", message
