"""The table of `ab` and `compare`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from runner.analysis.comparison import Comparison
from runner.analysis.profiles import changes
from runner.core.messages import printable
from runner.core.result import Result
from runner.core.units import duration
from runner.core.verdict import VERDICTS
from runner.render import asides
from runner.render.asides import Aside
from runner.render.columns import Column, aligned_lines
from runner.render.labels import labels
from runner.render.markup import escaped, markdown_table


def render(
    comparisons: Sequence[Comparison],
    metric: str = "time_s",
    names: tuple[str, str] = ("A", "B"),
    as_markdown: bool = False,
) -> str:
    columns = verdict_columns(comparisons, metric, names)
    tasks = columns[0].cells
    notes = [
        f"{task}, {name}: {text}"
        for each, task in zip(comparisons, tasks, strict=True)
        for name, result in zip(names, (each.a, each.b), strict=True)
        for text in (filter(None, [result.reason, *result.missed]) if result else ())
    ]
    counts = Counter(each.verdict for each in comparisons)
    summary = ", ".join(f"{counts[name]} {name}" for name in VERDICTS if counts[name])
    changed = changed_operators(comparisons, names)
    if as_markdown:
        parts = [markdown_table(columns), asides.as_markdown(changed), *(f"Note on {escaped(note)}" for note in notes)]
        return "\n\n".join(filter(None, [*parts, summary]))
    beneath = [line for lines in asides.as_lines(changed, 100) for line in (*lines, "")]
    return printable("\n".join([*aligned_lines(columns), "", *beneath, *notes, summary]))


def changed_operators(comparisons: Sequence[Comparison], names: tuple[str, str] = ("A", "B")) -> list[Aside]:
    tasks = verdict_columns(comparisons, "time_s")[0].cells
    return [
        aside for each, task in zip(comparisons, tasks, strict=True) for aside in changes(task, each.a, each.b, names)
    ]


def of_stored(results: Sequence[Result], as_markdown: bool = False) -> str:
    """Of the verdicts that these results have kept; empty if they have none."""
    comparisons = Comparison.stored(results)
    if not comparisons:
        return ""
    columns = verdict_columns(comparisons, stored_metric(results))
    return markdown_table(columns) if as_markdown else printable("\n".join(aligned_lines(columns)))


def stored_metric(results: Sequence[Result]) -> str:
    return next((each.comparison.get("metric", "time_s") for each in results if each.comparison), "time_s")


def verdict_columns(
    comparisons: Sequence[Comparison], metric: str, names: tuple[str, str] = ("A", "B")
) -> list[Column]:
    def time(result: Result | None) -> str:
        if result is None:
            return "absent"
        if metric in result.metrics:
            return duration(result.metrics[metric])
        return "-" if result.status == "ok" else result.status

    shown = [(result, each.label) for each in comparisons if (result := each.a or each.b)]
    tasks = labels([replace(result, side=None, sweep="", files={}, label=label) for result, label in shown])
    return [
        Column("task", tasks),
        Column(names[0], [time(each.a) for each in comparisons], right=True),
        Column(names[1], [time(each.b) for each in comparisons], right=True),
        Column("ratio", [f"{each.ratio:.3f}" if each.ratio else "" for each in comparisons], right=True),
        Column("interval", [f"{c.ratio_lo:.3g}–{c.ratio_hi:.3g}" if c.ratio_lo else "" for c in comparisons], True),
        Column(
            "verdict",
            [
                c.verdict + ", unchecked" * bool(c.ratio and not c.checked) + ", doubted" * bool(c.doubts)
                for c in comparisons
            ],
        ),
    ]
