"""What the operators of `suite=llm` add up to: each one's share of a pass, and the tokens a second."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from runner.core.grouping import grouped
from runner.core.metrics import METRICS
from runner.core.result import Result
from runner.core.units import duration, figure
from runner.render.asides import Aside
from runner.render.columns import Column, filled
from runner.render.labels import phrase, result_fields, varying

CAVEAT = (
    "An estimate is the sum of these operators, each run alone. It leaves out rotary embeddings, biases, residual "
    "adds, writing the cache, sampling and the model's own code."
)
_OF_THE_OPERATOR = ("label", "workload", "size", "options", "code")

Use = tuple[Result, dict[str, Any]]


def shares(results: Sequence[Result]) -> list[Aside]:
    """For each pass, under each set of conditions."""
    results = [each for each in results if each.parts]
    rows = result_fields(results)
    conditions = [{k: v for k, v in row.items() if k.partition(".")[0] not in _OF_THE_OPERATOR} for row in rows]
    uses = [(result, part, own) for result, own in zip(results, conditions, strict=True) for part in result.parts]
    found = []
    for name, alike in grouped(uses, lambda use: use[1]["pass"]).items():
        differing = varying([{"workload": "", **own} for _, _, own in alike])
        differing += ["passes"] * ("passes" not in differing and alike[0][0].task.passes != "forward")
        for words, own in grouped(alike, lambda use: phrase({k: use[2].get(k, "unset") for k in differing})).items():  # noqa: B023
            found.append(_shares(f"{name} ({words})" if words else name, [use[:2] for use in own]))
    return [*found, Aside(CAVEAT)] if found else []


def _shares(name: str, uses: list[Use]) -> Aside:
    def each_s(result: Result) -> float:
        return result.metrics["time_s"] if result.status == "ok" else float("inf")

    # Where a setting such as the layout is swept, an operator has several results, and the fastest counts.
    chosen = [
        min(own, key=lambda use: each_s(use[0])) for own in grouped(uses, lambda use: use[1]["operator"]).values()
    ]
    tasks = [
        (", ".join(part["operator"] for _, part in own), sum(part["times"] for _, part in own), own[0][0])
        for own in grouped(chosen, lambda use: use[0].key).values()
    ]
    tasks.sort(key=lambda task: -task[1] * each_s(task[2]))
    times = [calls * each_s(result) if result.status == "ok" else None for _, calls, result in tasks]
    part, total_s = uses[0][1], sum(filter(None, times))
    lacking = part["of"] - sum(result.status == "ok" for result, _ in chosen)
    sentence = f"{name}: no estimate, since {lacking} of its {part['of']} operators have no time"
    if not lacking:
        sentence = f"{name}: an estimated {figure(part['tokens'] / total_s)} tokens/s, {duration(total_s)} a pass"
    columns = [
        Column("operator", [operators for operators, _, _ in tasks]),
        Column("calls", [str(calls) for _, calls, _ in tasks], right=True),
        Column(
            "time", [duration(t) if t else task[2].status for t, task in zip(times, tasks, strict=True)], right=True
        ),
        Column(
            "share", [METRICS["roofline_pct"].text(100 * t / total_s) if t and not lacking else "" for t in times], True
        ),
    ]
    return Aside(sentence, filled(columns))
