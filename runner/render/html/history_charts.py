"""Charts a task's time through the sweeps, with its steps marked."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from runner.analysis.history.series import Series
from runner.render.html.chart import Axis, Chart, Line, Style, tooltip
from runner.render.rows import Row
from runner.render.text import ratio_text


def history_charts(named: Sequence[tuple[str, Series]], rows: list[Row]) -> list[Chart]:
    """Returns a chart for each named series, first those that have a step. `rows` has a row for each result."""
    by_result = {id(row.result): row for row in rows}
    steps_first = sorted(named, key=lambda pair: not pair[1].steps)
    return [_chart(name, series, [by_result[id(r)] for r in series.results]) for name, series in steps_first]


def _chart(title: str, series: Series, rows: list[Row]) -> Chart:
    tooltips = [tooltip(row) + (f"\ncommit {row.result.commit[:12]}" if row.result.commit else "") for row in rows]
    intervals = [(index, *row.interval_s) for index, row in enumerate(rows) if row.interval_s]
    line = Line("", Style.nth(0), list(enumerate(series.times_s)), intervals, tooltips)
    sweeps = tuple(r.sweep if len(r.sweep) <= 14 else f"…{r.sweep[-13:]}" for r in series.results)
    x = Axis("sweep", "decimal", -0.5, len(rows) - 0.5, tuple(range(len(rows))), sweeps, is_linear=True)
    middle = median(series.times_s)  # the axis reaches at least 10% to each side of it, so that noise looks flat
    low, high = min(*series.times_s, middle * 0.9), max(*series.times_s, middle * 1.1)
    y = Axis("time", "seconds", low * (low / high) ** 0.08, high * (high / low) ** 0.08)
    return Chart(title, x, y, [line], [], [(step.start - 0.5, ratio_text(step.ratio)) for step in series.steps])
