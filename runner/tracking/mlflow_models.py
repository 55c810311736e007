"""Builds what a run gets for being an operator of a model. Most of it is known only once the sweep has ended."""

from __future__ import annotations

from typing import Any

from runner.analysis.comparison import Comparison
from runner.analysis.shares import Breakdown
from runner.core.model_pass import model_passes
from runner.core.result import Result
from runner.render.findings.model_verdicts import model_verdicts
from runner.render.findings.shares import estimate_sentence, titles
from runner.tracking.mlflow_content import Values, text


def model_values(results: list[Result]) -> dict[str, Values]:
    """Returns the metrics and tags for each result, by its key. A task of several passes gets those of its first."""
    found: dict[str, dict[str, Any]] = {}
    passes = model_passes(results)
    for title, model_pass in zip(titles(passes), passes, strict=True):
        breakdown = Breakdown.of(model_pass)
        whole_s = None if breakdown.untimed else breakdown.timed_s
        of_pass = {"pass_estimate": estimate_sentence(title, model_pass, breakdown), "pass_time_s": whole_s}
        of_pass["recorded_pass_s"] = breakdown.recorded.get("pass_s")
        for share in breakdown.shares:
            own = {"calls": share.calls, "calls_time_s": share.time_s}
            own["share_pct"] = 100 * share.time_s / whole_s if share.time_s and whole_s else None
            own["recorded_s"] = None if share.recorded_s is None else share.recorded_s / share.calls
            found.setdefault(share.result.key, of_pass | own)
    for verdict in reversed(model_verdicts(Comparison.stored(results))):
        for comparison, contribution in verdict.operators:
            if comparison.b:
                change = {"pass_verdict": verdict.sentence, "change_s": contribution.change_s}
                found.setdefault(comparison.b.key, {}).update(change)
    return {result.key: _as_values(found[result.key], result) for result in results if result.key in found}


def _as_values(figures: dict[str, Any], result: Result) -> Values:
    """A user's tag, or a probe's metric, keeps its name."""
    known = {name: value for name, value in figures.items() if value is not None}
    tags = {name: text(value) for name, value in known.items() if isinstance(value, str) and name not in result.tags}
    numbers = {name: value for name, value in known.items() if not isinstance(value, str)}
    return Values({}, [(name, float(value), 0) for name, value in numbers.items() if name not in result.metrics], tags)
