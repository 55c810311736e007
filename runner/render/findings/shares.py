"""Shows what the operators of `suite=llm` add up to: each one's share of a pass, and the tokens per second."""

from __future__ import annotations

from collections.abc import Sequence

from runner.analysis.shares import Use, pass_shares
from runner.core.grouping import grouped
from runner.core.metrics import METRICS
from runner.core.result import Result
from runner.core.units import duration, figure
from runner.render.columns import Column
from runner.render.findings.finding import Finding
from runner.render.labels import describe, result_fields, varying

_CAVEAT = (
    "An estimate is the sum of these operators, each run alone. It leaves out rotary embeddings, biases, residual "
    "adds, writing the cache, sampling and the model's own code."
)
# These fields say which operator a task is. All the others, such as the dtype, are conditions of the whole pass.
_OPERATOR_FIELDS = ("label", "workload", "size", "options", "code")


def shares(results: Sequence[Result]) -> list[Finding]:
    """Returns a breakdown for each pass of the model, such as prefill, under each set of conditions."""
    results = [result for result in results if result.parts and "tokens" in result.parts[0]]
    all_uses = [
        (Use(result, part), {k: v for k, v in fields.items() if k.partition(".")[0] not in _OPERATOR_FIELDS})
        for result, fields in zip(results, result_fields(results), strict=True)
        for part in result.parts
    ]
    findings = []
    for pass_name, uses in grouped(all_uses, lambda pair: pair[0].part["pass"]).items():
        names = varying([{"workload": "", **conditions} for _, conditions in uses])
        if "passes" not in names and uses[0][1]["passes"] != "forward":
            names.append("passes")
        settings = [(use, describe(conditions, names)) for use, conditions in uses]
        for setting, group in grouped(settings, lambda pair: pair[1]).items():
            findings.append(_breakdown(f"{pass_name} ({setting})" if setting else pass_name, [use for use, _ in group]))
    return [*findings, Finding(_CAVEAT)] if findings else []


def _breakdown(title: str, uses: list[Use]) -> Finding:
    tasks, operators, tokens = pass_shares(uses), uses[0].part["of"], uses[0].part["tokens"]
    columns = [
        Column("operator", [", ".join(task.operators) for task in tasks]),
        Column("calls", [str(task.calls) for task in tasks], right=True),
        Column("time", [duration(task.time_s) if task.time_s else task.result.status for task in tasks], right=True),
    ]
    if untimed := operators - sum(len(task.operators) for task in tasks if task.time_s):
        return Finding(f"{title}: no estimate, since {untimed} of its {operators} operators have no time", columns)
    times_s = [task.time_s or 0 for task in tasks]
    total_s = sum(times_s)
    columns.append(Column("share", [METRICS["roofline_pct"].text(100 * time_s / total_s) for time_s in times_s], True))
    return Finding(f"{title}: an estimated {figure(tokens / total_s)} tokens/s, {duration(total_s)} a pass", columns)
