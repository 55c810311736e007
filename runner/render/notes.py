"""What there is to say about results besides their figures: reasons, missed pass marks and warnings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from runner.core.grouping import grouped
from runner.core.notice import Notice
from runner.core.result import Result
from runner.render.rows import Row

KINDS = ("wrong", "failed", "missed", "skipped", "warning", "note")  # gravest first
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
    """Returns one note for each message. Warnings that differ only in their figures or their framework become one."""
    problems = [(problem, row) for row in rows for problem in _problems(row.result)]
    found = [
        Note(kind, message, [row for _, row in group])
        for (kind, message), group in grouped(problems, lambda pair: pair[0]).items()
    ]
    notices = [(notice, row) for row in rows for notice in row.result.notices]
    for group in grouped(notices, lambda pair: pair[0].wording).values():
        merged = _merged([notice for notice, _ in group])
        found.append(Note("note" if merged.level == "note" else "warning", merged.text, [row for _, row in group]))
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


def _problems(result: Result) -> Iterator[tuple[str, str]]:
    if result.status in KINDS:
        yield result.status, result.reason or "no reason was recorded"
    for message in result.missed:
        yield "missed", message


def _merged(notices: list[Notice]) -> Notice:
    """Of notices with one wording, makes one that gives the range of each figure and names every framework."""
    texts = {}
    for name in notices[0].texts:
        if name in notices[0].figures:
            ordered = sorted(notices, key=lambda notice: notice.figures[name])
            texts[name] = " to ".join(dict.fromkeys([ordered[0].texts[name], ordered[-1].texts[name]]))
        else:
            texts[name] = "/".join(dict.fromkeys(notice.texts[name] for notice in notices))
    return replace(notices[0], texts=texts)
