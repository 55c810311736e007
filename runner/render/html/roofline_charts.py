"""Roofline charts: each result under the limits measured for its device."""

from __future__ import annotations

from dataclasses import replace

from runner.core.grouping import grouped
from runner.core.metrics import METRICS
from runner.render.html.chart import GREY, Axis, Chart, Line, Style, marker
from runner.render.labels import phrase, varying
from runner.render.rows import Row

_IN_CACHE = "hollow: fits in cache"


def under_roof(row: Row) -> bool:
    roof = row.result.details.get("roof") or {}
    figures = (roof.get("gflops"), roof.get("gbps"), row.metrics.get("intensity"), row.metrics.get("gflops"))
    return row.timed and all(figures)


def roofline_charts(rows: list[Row], frameworks: list[str]) -> list[Chart]:
    """A chart for each roof and sweep. `rows` are those `under_roof`."""
    workloads = list(grouped(rows, lambda row: row.result.task.workload))
    always = ("device", "dtype", "threads")
    names = [*always, *(name for name in varying([row.fields for row in rows]) if name in ("tf32", "sweep"))]

    def panel(row: Row) -> tuple[str, float]:
        shown = {name: row.fields[name] for name in names if name != "threads" or row.fields["device"] == "cpu"}
        return phrase(shown), row.result.details["roof"]["gbps"]

    return [  # a matmul may have raised the roof during the sweep
        _chart(title, max(row.result.details["roof"]["gflops"] for row in own), gbps, own, frameworks, workloads)
        for (title, gbps), own in grouped(rows, panel).items()
    ]


def _chart(
    title: str, gflops: float, gbps: float, rows: list[Row], frameworks: list[str], workloads: list[str]
) -> Chart:
    ridge = gflops / gbps
    x = Axis.over("FLOP per byte", "decimal", [ridge / 4, ridge * 4, *(row.metrics["intensity"] for row in rows)])
    y = Axis.over("GFLOP/s", "decimal", [gflops * 1.3, gbps * x.low, *(row.metrics["gflops"] for row in rows)])
    roof = Line("", Style(GREY), [(x.low, gbps * x.low), (ridge, gflops), (x.high, gflops)])

    def style(row: Row) -> Style:
        task = row.result.task
        colour = Style.nth(frameworks.index(task.framework)).colour
        return Style(colour, marker(workloads.index(task.workload)), None, hollow=row.result.bound == "cache")

    def keys(row: Row) -> tuple[str, ...]:
        return row.result.task.framework, row.result.task.workload, *[_IN_CACHE] * style(row).hollow

    lines = [
        Line(
            "",
            style(members[0]),
            [(row.metrics["intensity"], row.metrics["gflops"]) for row in members],
            tips=[f"{row.tip}\n{row.text('roofline_pct')} {row.result.bound or ''}" for row in members],
            keys=own,
        )
        for own, members in grouped(rows, keys).items()
    ]
    by_framework = {row.result.task.framework: Style(style(row).colour, dash=None) for row in rows}
    by_workload = {row.result.task.workload: replace(style(row), colour=GREY, hollow=False) for row in rows}
    legend = [*by_framework.items(), *by_workload.items()]
    if any(line.style.hollow for line in lines):
        legend.append((_IN_CACHE, Style(GREY, "circle", None, hollow=True)))
    return Chart(
        f"{title}: {METRICS['gflops'].text(gflops)}, {METRICS['gbps'].text(gbps)}", x, y, [roof, *lines], legend
    )
