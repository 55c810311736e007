"""What there is to say about results besides their figures: reasons, missed pass marks and warnings."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from runner.analysis.labels import grouped
from runner.analysis.rows import Row
from runner.core.result import Result

KINDS = ("wrong", "failed", "missed", "skipped", "warning", "note")  # gravest first
_FIGURE = r"(?<![\w.=:])(?:±|×÷)?\d+(?:,\d{3})*(?:\.\d+)?%?(?!\w)"
_COUNTED = ("ok", "wrong", "failed", "skipped", "pending")


@dataclass(frozen=True)
class Note:
    kind: str
    message: str
    rows: list[Row]

    @property
    def labels(self) -> list[str]:
        return [row.label for row in self.rows]


def notes(rows: list[Row]) -> list[Note]:
    """One note for each message. Warnings that differ only in their figures or their framework are one."""
    said = [(kind, _pieces(kind, message, row), row) for row in rows for kind, message in _messages(row)]
    found = [
        Note(kind, "".join(map(_merged, zip(*(each[1] for each in group), strict=True))), [each[2] for each in group])
        for (kind, _), group in grouped(said, lambda each: (each[0], tuple(each[1][::2]))).items()
    ]
    return sorted(found, key=lambda note: KINDS.index(note.kind))


def warnings_once(results: Iterable[Result | None]) -> list[str]:
    return [
        note.message for note in notes([Row(each, {}, {}, "") for each in results if each]) if note.kind == "warning"
    ]


def numbered(found: list[Note]) -> dict[int, Note]:
    """Each row is given the numbers of its notes."""
    for number, note in enumerate(found, 1):
        for row in note.rows:
            row.notes += [] if number in row.notes else [number]
    return dict(enumerate(found, 1))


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
    for message in result.details.get("notes", []):
        yield "note", message


def _pieces(kind: str, message: str, row: Row) -> list[str]:
    """Its wording, with what may vary from row to row at the odd places."""
    varies = rf"({_FIGURE}|(?<!\S){re.escape(row.result.task.framework)}(?= ))"
    return re.split(varies, message) if kind in ("warning", "note") else [message]


def _merged(pieces: tuple[str, ...]) -> str:
    distinct = list(dict.fromkeys(pieces))
    if len(distinct) == 1 or not all(re.fullmatch(_FIGURE, each) for each in distinct):
        return "/".join(distinct)
    distinct.sort(key=lambda text: (text.startswith("×"), float(re.sub(r"[^\d.]", "", text))))
    return f"{distinct[0]} to {distinct[-1]}"
