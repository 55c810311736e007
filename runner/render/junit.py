"""Results and verdicts as JUnit's XML, which most CI systems show."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from runner.analysis.comparison import Comparison
from runner.analysis.ranking import ranked
from runner.core.messages import printable
from runner.core.result import Result
from runner.render.verdict_table import stored_metric, verdict_columns

_OUTCOMES = {"wrong": "failure", "skipped": "skipped"}


class _Case(NamedTuple):
    group: str
    name: str
    outcome: str | None  # failure, error or skipped
    text: str


def as_junit(results: list[Result]) -> str:
    """A case for each task, and one for each verdict that they have kept."""
    cases = []
    for row in (row for group in ranked(results) for row in group):
        result = row.result
        figures = " ".join(filter(None, [row.text("time_s"), row.spread, row.rate, row.marks]))
        text = "\n".join(filter(None, [result.reason, *result.missed, figures, *result.warnings]))
        outcome = "error" if result.is_unfinished else _OUTCOMES.get(result.status, "failure" * bool(result.missed))
        cases.append(_Case(result.task.workload, row.label, outcome, text))
    return _document(cases + _verdicts(Comparison.stored(results), stored_metric(results), ("slower", "broken")))


def verdicts_as_junit(comparisons: Sequence[Comparison], metric: str, failing: Collection[str]) -> str:
    return _document(_verdicts(comparisons, metric, failing))


def _verdicts(comparisons: Sequence[Comparison], metric: str, failing: Collection[str]) -> list[_Case]:
    cases, columns = [], verdict_columns(comparisons, metric)
    for each, (task, a, b, ratio, interval, verdict) in zip(
        comparisons, zip(*(c.cells for c in columns), strict=True), strict=True
    ):
        reasons = [side.reason for side in (each.a, each.b) if side and side.reason]
        figures = f"{verdict}: {a} to {b}" + (f", ratio {ratio} {interval}".rstrip() if ratio else "")
        outcome = "failure" if each.verdict in failing else "skipped" if each.verdict == "missing" else None
        cases.append(_Case("verdict", task, outcome, "\n".join([figures, *reasons])))
    return cases


def _document(cases: list[_Case]) -> str:
    def text(value: str) -> str:
        return printable(value).replace("\ufffe", "").replace("\uffff", "")  # XML has neither

    counts = {
        key: str(sum(case.outcome == name for case in cases))
        for key, name in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped"))
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {"name": "tensorbench", "tests": str(len(cases)), **counts})
    for case in cases:
        element = ElementTree.SubElement(
            suite, "testcase", classname=text(f"tensorbench.{case.group}"), name=text(case.name)
        )
        if case.outcome:
            ElementTree.SubElement(element, case.outcome, message=text(case.text.partition("\n")[0]))
        ElementTree.SubElement(element, "system-out").text = text(case.text)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "us-ascii", xml_declaration=True).decode() + "\n"
