"""Results in each format that `export` has."""

from __future__ import annotations

import csv
import io
import json
import re
from typing import Any

from runner.core.messages import printable
from runner.core.metrics import METRICS
from runner.core.result import Result
from runner.core.task import Task
from runner.render import table, verdict_table
from runner.render.junit import as_junit
from runner.render.markdown import as_markdown

__all__ = ["as_csv", "as_json", "as_junit", "as_markdown", "as_records", "as_table"]

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")


def as_json(results: list[Result]) -> str:
    return json.dumps([result.summary() for result in results], indent=2) + "\n"


def as_csv(results: list[Result]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_spreadsheet_cell, row) for row in as_records(results))
    return text.getvalue()


def as_records(results: list[Result]) -> list[list[Any]]:
    """The headings, then a row for each task in the sweep's order. Each field and metric that any has is a column."""
    tasks = [result.task.flat() for result in results]
    later = Task.later_fields()
    fields = list(dict.fromkeys(name for task in tasks for name in task if name not in later))
    present = dict.fromkeys(name for result in results for name in result.metrics)
    metrics = [name for name in dict.fromkeys([*METRICS, *present]) if name in present]
    before = ["sweep", "host", *(["side", "pair"] if any(result.side for result in results) else [])]
    outcome = ["status", "reason", "checked"]
    after = ["bound", "mechanism", "missed", "warnings", "label", "commit", "code"]
    judged = ["verdict", "ratio", "ratio_lo", "ratio_hi"] if any(result.comparison for result in results) else []
    records: list[list[Any]] = [[*before, "id", *fields, *outcome, *metrics, *after, *judged, *later]]
    for result, task in zip(results, tasks, strict=True):
        values = [
            *(getattr(result, name) for name in before),
            result.task.id,
            *(task.get(name) for name in fields),
            *(getattr(result, name) for name in outcome),
            *(result.metrics.get(name) for name in metrics),
            *(" | ".join(value) if isinstance(value := getattr(result, name), list) else value for name in after),
        ]
        records.append([*values, *map((result.comparison or {}).get, judged), *map(task.get, later)])
    return records


def as_table(results: list[Result]) -> str:
    return "\n\n".join(filter(None, [table.render(results), verdict_table.of_stored(results)])) + "\n"


def _spreadsheet_cell(value: Any) -> Any:
    """A leading apostrophe makes a spreadsheet take as text what it would run as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value
    text = printable(str(value))
    return f"'{text}" if _FORMULA.match(text) else text
