"""Writes the table of verdicts that `ab` and `compare` print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from runner.analysis.comparison import Comparison
from runner.core.result import Result
from runner.core.units import duration
from runner.core.verdict import VERDICTS
from runner.render.columns import Column
from runner.render.findings.finding import Finding, table_with_notes
from runner.render.findings.profiles import profile_changes
from runner.render.labels import labels
from runner.render.text import one_line

SideNames = tuple[str, str]  # the headings of the two sides, such as "old" and "new"
_A_AND_B = ("A", "B")
# Most warnings are of noise, which a verdict's interval allows for. These say that something else was measured.
_SHOWN_WARNINGS = ("not_compiled", "partly_compiled", "traced", "profile_mismatch")


def render(
    comparisons: Sequence[Comparison], metric: str = "time_s", names: SideNames = _A_AND_B, as_markdown: bool = False
) -> str:
    """Returns the table, then the operators that changed, the problems of either side, and a count of the verdicts."""
    columns = verdict_columns(comparisons, metric, names)
    notes = []
    for comparison, task in zip(comparisons, columns[0].cells, strict=True):
        for name, result in zip(names, (comparison.a, comparison.b), strict=True):
            if result:
                warnings = [notice.text for notice in result.notices if notice.kind in _SHOWN_WARNINGS]
                notes += [f"{task}, {name}: {text}" for text in (result.reason, *result.missed, *warnings) if text]
    counts = Counter(comparison.verdict for comparison in comparisons)
    summary = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
    return table_with_notes(columns, notes, as_markdown, changed_operators(comparisons, names), summary)


def render_stored(results: Sequence[Result], as_markdown: bool = False) -> str:
    """Returns only the table, for the verdicts that `ab` stored with these results. It is "" if there are none."""
    if not (comparisons := Comparison.stored(results)):
        return ""
    columns = verdict_columns(comparisons, stored_metric(results))
    return table_with_notes(columns, [], as_markdown)


def stored_metric(results: Sequence[Result]) -> str:
    """Returns the metric by which `ab` compared these results."""
    return next((result.comparison.get("metric", "time_s") for result in results if result.comparison), "time_s")


def changed_operators(comparisons: Sequence[Comparison], names: SideNames = _A_AND_B) -> list[Finding]:
    """Returns a finding for each comparison whose sides were both profiled."""
    labelled = zip(_task_labels(comparisons), comparisons, strict=True)
    return [finding for task, pair in labelled for finding in profile_changes(one_line(task), pair.a, pair.b, names)]


def verdict_columns(comparisons: Sequence[Comparison], metric: str, names: SideNames = _A_AND_B) -> list[Column]:
    return [
        Column("task", _task_labels(comparisons)),
        Column(names[0], [_time_cell(comparison.a, metric) for comparison in comparisons], right=True),
        Column(names[1], [_time_cell(comparison.b, metric) for comparison in comparisons], right=True),
        Column("ratio", [f"{c.ratio:.3f}" if c.ratio else "" for c in comparisons], right=True),
        Column("interval", [f"{c.ratio_lo:.3g}–{c.ratio_hi:.3g}" if c.ratio_lo else "" for c in comparisons], True),
        Column("verdict", list(map(_verdict_cell, comparisons))),
    ]


def _task_labels(comparisons: Sequence[Comparison]) -> list[str]:
    """Names each comparison's task. The side, the sweep and the version of the code are what is compared, not named."""
    shown = [(result, comparison.label) for comparison in comparisons if (result := comparison.a or comparison.b)]
    return labels([replace(result, side=None, sweep="", files={}, label=label) for result, label in shown])


def _time_cell(result: Result | None, metric: str) -> str:
    if result is None:
        return "absent"
    if metric in result.metrics:
        return duration(result.metrics[metric])
    return "-" if result.status == "ok" else result.status


def _verdict_cell(comparison: Comparison) -> str:
    unchecked = ", unchecked" if comparison.ratio and not comparison.checked else ""
    return comparison.verdict + unchecked + (", doubted" if comparison.doubts else "")
