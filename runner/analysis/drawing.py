"""Draws charts as inline SVG. All that imports Matplotlib, which takes about half a second."""

from __future__ import annotations

import io
import itertools
import math
import re
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from runner.analysis.chart import Axis, Chart, Line
from runner.core.units import amount

_MOST_TICKS = 6
_SETTINGS = {
    "svg.fonttype": "none",
    "font.size": 10,
    "text.parse_math": False,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa0a6",
    "axes.labelcolor": "#444444",
    "grid.color": "#e8eaed",
    **{f"{axis}tick.color": "#444444" for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.major.pad": 5 for axis in "xy"},
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def draw(charts: list[Chart]) -> list[Markup]:
    # Starting from the defaults keeps a user's matplotlibrc, with its LaTeX or its dark theme, out of the report.
    defaults = {name: value for name, value in matplotlib.rcParamsDefault.items() if name != "backend"}
    with matplotlib.rc_context({**defaults, **_SETTINGS}):
        # One figure serves every chart, since making axes and ticks costs more than drawing them.
        figure = Figure(figsize=(5.2, 3.3), frameon=False)
        canvas = FigureCanvasSVG(figure)
        axes = figure.add_axes((0.16, 0.145, 0.8, 0.835))
        axes.set_title("", y=1)  # every position that is fixed saves a pass over the tick labels
        axes.xaxis.set_label_coords(0.5, -0.11)
        axes.yaxis.set_label_coords(-0.155, 0.5)
        return [_svg(canvas, axes, chart, f"chart{number}") for number, chart in enumerate(charts)]


def _svg(canvas: Any, axes: Any, chart: Chart, name: str) -> Markup:
    for old in list(axes.lines):
        old.remove()
    for line in chart.lines:
        _plot(axes, line, chart)
    # The values are plotted as logarithms on linear axes: log axes would have their own ticks worked out, slowly.
    axes.set(xlim=_placed(chart.x, [chart.x.low, chart.x.high]), ylim=_placed(chart.y, [chart.y.low, chart.y.high]))
    for target, axis in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        values = ticks(axis)
        target.set_ticks(_placed(axis, values), [_tick_label(axis, value) for value in values])
        target.set_minor_locator(NullLocator())
        target.set_label_text(axis.label)

    output = io.StringIO()
    canvas.print_svg(output, metadata=_NO_METADATA)
    match = re.search(r'<svg[^>]*(viewBox="[^"]*")[^>]*>(.*)', output.getvalue(), re.DOTALL)
    assert match
    # Ids are shared by the whole page, and the page's style sheet sets the font.
    body = re.sub(r'<g id="[^"]*"', "<g", match[2]).replace("xlink:href", "href")
    body = re.sub(r'( id="|href="#|url\(#)', rf"\1{name}-", body)
    body = re.sub(r'<style.*?</style>|font-family: [^;"]*;? ?|\n\s*(?=<)', "", body)
    description = f"{chart.y.label} against {chart.x.label}"
    return Markup('<svg {} role="img" aria-label="{}">').format(Markup(match[1]), description) + Markup(body)


def _plot(axes: Any, line: Line, chart: Chart) -> None:
    style = line.style
    if line.intervals:
        xs = [each for x, _, _ in line.intervals for each in (x, x, math.nan)]
        ys = [each for _, low, high in line.intervals for each in (low, high, math.nan)]
        axes.plot(
            _placed(chart.x, xs),
            _placed(chart.y, ys),
            color=style.colour,
            linewidth=10,
            alpha=0.3,
            solid_capstyle="butt",
        )
    axes.plot(
        _placed(chart.x, [x for x, _ in line.points]),
        _placed(chart.y, [y for _, y in line.points]),
        color=style.colour,
        linewidth=1.4,
        linestyle="none" if style.dash is None else (0, style.dash) if style.dash else "solid",
        marker=style.marker or "none",
        markersize=5,
        markerfacecolor="white" if style.hollow else style.colour,
    )


def ticks(axis: Axis) -> list[float]:
    """The axis's own choice if their labels have room, else round values as closely spaced as stays legible."""
    if axis.is_linear:
        values = MaxNLocator(_MOST_TICKS - 1, steps=[1, 2, 5, 10]).tick_values(axis.low, axis.high)
        return [float(value) for value in values if axis.low <= value <= axis.high]
    gaps = [
        math.log(after / before, axis.high / axis.low) for before, after in itertools.pairwise(axis.preferred_ticks)
    ]
    if gaps and min(gaps) > 0.16:
        return list(axis.preferred_ticks)
    base = 2.0 if axis.scale in ("count", "bytes") else 10.0
    powers = range(math.floor(math.log(axis.low, base)), math.ceil(math.log(axis.high, base)) + 1)
    finer = (
        [(1, 1.5), (1,)] if base == 2 else [(1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5)]
    )
    choices = [(multiples, 1) for multiples in finer] + [((1,), step) for step in range(1, len(powers) + 1)]
    for multiples, step in choices:
        values = [multiple * base**power for power in powers if power % step == 0 for multiple in multiples]
        values = [value for value in values if axis.low <= value <= axis.high and (base == 10 or value % 1 == 0)]
        if len(values) <= (4 if base == 2 and len(multiples) > 1 else _MOST_TICKS):
            break
    return values


def _tick_label(axis: Axis, value: float) -> str:
    if axis.scale == "bytes":
        return amount(value)
    if axis.scale == "count":
        binary = value >= 2**16 and value % 1024 == 0
        return amount(value).replace(" ", "").removesuffix("B") if binary else f"{value:.0f}"
    if axis.scale == "seconds":
        units = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
        scale, unit = next((each for each in units if value >= each[0] * 0.999), units[-1])
        return f"{value / scale:.4g} {unit}"
    for scale, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= max(scale, 1e4):
            return f"{value / scale:.4g}{suffix}"
    return f"{value:.4g}"


def _placed(axis: Axis, values: list[float]) -> list[float]:
    return values if axis.is_linear else [math.log10(value) for value in values]
