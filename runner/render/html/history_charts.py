"""A task's time through the sweeps, with its steps marked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import median

from runner.analysis.history import Series
from runner.render.html.chart import Axis, Chart, Line, Style
from runner.render.rows import Row, times


def history_charts(found: Sequence[Series], rows: Mapping[int, Row]) -> list[Chart]:
    """Those with a step come first. `rows` are by the `id` of their results."""
    return [_chart(each, rows) for each in sorted(found, key=lambda each: not each.changes)]


def _chart(series: Series, rows: Mapping[int, Row]) -> Chart:
    own, middle = [rows[id(each)] for each in series.points], median(series.times_s)
    tips = [row.tip + f"\ncommit {(row.result.commit or '')[:12]}" * bool(row.result.commit) for row in own]
    intervals = [(place, *row.interval_s) for place, row in enumerate(own) if row.interval_s]
    line = Line("", Style.nth(0), list(enumerate(series.times_s)), intervals, tips)  # type: ignore[arg-type]
    names = tuple(name if len(name := each.sweep) <= 14 else f"…{name[-13:]}" for each in series.points)
    x = Axis("sweep", "decimal", -0.5, len(own) - 0.5, tuple(range(len(own))), names, is_linear=True)
    low, high = min(*series.times_s, middle * 0.9), max(*series.times_s, middle * 1.1)
    y = Axis("time", "seconds", low * (low / high) ** 0.08, high * (high / low) ** 0.08)
    return Chart(series.name, x, y, [line], [], [(each.place - 0.5, times(each.ratio)) for each in series.changes])
