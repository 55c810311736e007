"""Results as JSON, CSV or Markdown."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable
from typing import Any

from runner.analysis.columns import Column, figure_columns, filled, metric_columns
from runner.analysis.labels import assignments, shared, title, varying
from runner.analysis.rows import Row, ranked
from runner.analysis.text import one_line
from runner.core.messages import inert
from runner.core.metrics import METRICS
from runner.core.result import Result

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")
# An underscore inside a word, as in mm_pw, is no markup. ":" before "//", "www." and "@" would become links.
_MARKUP = re.compile(r"[\\`*\[\]|~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def as_json(results: list[Result]) -> str:
    return json.dumps([result.summary() for result in results], indent=2) + "\n"


def as_csv(results: list[Result]) -> str:
    """A line for each task in the sweep's order, with a column for each field and metric that any of them has."""
    tasks = [result.task.flat() for result in results]
    fields = list(dict.fromkeys(name for task in tasks for name in task))
    present = dict.fromkeys(name for result in results for name in result.metrics)
    metrics = [name for name in dict.fromkeys([*METRICS, *present]) if name in present]
    before = ["sweep", "host", *(["side", "pair"] if any(result.side for result in results) else [])]
    outcome = ["status", "reason", "checked"]
    after = ["bound", "mechanism", "missed", "warnings", "commit", "code"]

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_spreadsheet_cell, [*before, "id", *fields, *outcome, *metrics, *after]))
    for result, task in zip(results, tasks, strict=True):
        values = [
            *(getattr(result, name) for name in before),
            result.task.id,
            *(task.get(name) for name in fields),
            *(getattr(result, name) for name in outcome),
            *(result.metrics.get(name) for name in metrics),
            *(" | ".join(value) if isinstance(value := getattr(result, name), list) else value for name in after),
        ]
        writer.writerow(map(_spreadsheet_cell, values))
    return text.getvalue()


def as_markdown(results: list[Result]) -> str:
    """The terminal's table, for a pull request or a wiki."""
    rows = [row for group in ranked(results) for row in group]
    fields = [row.fields for row in rows]
    columns = [
        *(Column(title(name), [row.own.get(name, "") for row in rows]) for name in varying(fields)),
        Column("status", [f"{row.result.status} {row.marks}".strip() for row in rows]),
        *figure_columns(rows),
        *metric_columns(rows, "table"),
        Column("notes", [_remarks(row) for row in rows]),
    ]
    escaped = [[_markdown(c.heading), "--:" if c.right else "---", *map(_markdown, c.cells)] for c in filled(columns)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in zip(*escaped, strict=True))
    return f"All rows: {_markdown(assignments(shared(fields)))}\n\n{table}"


FORMATS: dict[str, Callable[[list[Result]], str]] = {"json": as_json, "csv": as_csv, "markdown": as_markdown}


def _remarks(row: Row) -> str:
    result = row.result
    return " ".join(" · ".join(filter(None, [result.reason, *result.missed, *result.warnings])).split())


def _markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)


def _spreadsheet_cell(value: Any) -> Any:
    """A leading apostrophe makes a spreadsheet take as text what it would run as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value
    text = inert(str(value))
    return f"'{text}" if _FORMULA.match(text) else text
