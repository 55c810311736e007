"""What happened through a round of `measure.duration`."""

from __future__ import annotations

from statistics import quantiles

from runner.core.units import duration, figure
from runner.render.html.chart import COLOURS, Axis, Chart, Line, Scale, Style
from runner.render.rows import Row

_SERIES: dict[str, tuple[str, Scale]] = {
    "time_s": ("time of an iteration", "seconds"),
    "clock_mhz": ("clock in MHz", "decimal"),
    "power_w": ("power in W", "decimal"),
    "temperature_c": ("temperature in °C", "decimal"),
}


def timeline_charts(rows: list[Row]) -> list[Chart]:
    """For each row, a chart of each thing that is known."""
    charts = []
    for row in rows:
        timeline = row.result.details.get("timeline", [])
        for name, (label, scale) in _SERIES.items():
            if len(points := [(each["at_s"], each[name]) for each in timeline if name in each]) > 1:
                # A spike may run off the chart rather than flatten the rest, and noise must not look like a trend.
                low, *_, high = quantiles([y for _, y in points], n=100, method="inclusive")
                margin = max((high - low) / 5, high / 20) or 1
                x = Axis("seconds into the round", "decimal", 0, timeline[-1]["at_s"], is_linear=True)
                y = Axis(label, scale, max(low - margin, 0), high + margin, is_linear=True)
                shown = duration if scale == "seconds" else figure
                tips = [f"at {figure(at_s)} s\n{label}: {shown(value)}" for at_s, value in points]
                charts.append(Chart(row.label, x, y, [Line("", Style(COLOURS[0]), points, tips=tips)], []))
    return charts
