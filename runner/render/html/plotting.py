"""Charts as Plotly's figures, and Plotly itself as the page carries it. report.js draws them."""

from __future__ import annotations

import base64
import functools
import gzip
import html
import importlib.util
import math
import textwrap
from pathlib import Path
from typing import Any

from runner.core.errors import StorageError
from runner.core.messages import printable
from runner.core.units import byte_size
from runner.render.html.chart import GREY, Axis, Chart, Line

MOST_TICKS = 5
UNITS = {-3: "ns", -2: "µs", -1: "ms", 0: "s"}


@functools.cache
def library() -> str:
    """Compressed, which makes it 2 MB. Its Python package is there only for this file, and is not imported."""
    if (spec := importlib.util.find_spec("plotly")) is None or not spec.origin:
        raise StorageError("the report needs plotly. Install it: pip install plotly")
    script = Path(spec.origin).with_name("package_data") / "plotly.min.js"
    return base64.b64encode(gzip.compress(script.read_bytes(), 4, mtime=0)).decode()


def figure(chart: Chart) -> dict[str, Any]:
    upright = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": GREY, "width": 1.5, "dash": "dot"}}
    above = {"yref": "paper", "y": 1, "yanchor": "bottom", "showarrow": False}
    layout = {
        "xaxis": _axis(chart.x),
        "yaxis": _axis(chart.y),
        "shapes": [{**upright, "x0": x, "x1": x} for x, _ in chart.marks],
        "annotations": [{**above, "x": x, "text": _text(text)} for x, text in chart.marks],
    }
    return {"data": list(map(_trace, chart.lines)), "layout": layout}


def _trace(line: Line) -> dict[str, Any]:
    style, ends = line.style, {x: both for x, *both in line.intervals}
    trace = {
        "x": [x for x, _ in line.points],
        "y": [y for _, y in line.points],
        "mode": "+".join(["lines"] * (style.dash is not None) + ["markers"] * bool(style.marker)),
        "line": {
            "color": style.colour,
            "width": 1.8,
            "dash": ",".join(f"{2 * n}px" for n in style.dash or ()) or "solid",
        },
        "marker": {"color": style.colour, "size": 8, "symbol": f"{style.marker or 'circle'}{'-open' * style.hollow}"},
        "hovertext": list(map(_text, line.tips)),
        "hoverinfo": "text" if line.tips else "skip",
        "meta": [printable(key) for key in (line.label, *line.keys) if key],
    }
    if ends:
        below, above = zip(
            *((y - low, high - y) for x, y in line.points for low, high in [ends.get(x, (y, y))]), strict=True
        )
        trace["error_y"] = {
            "array": above,
            "arrayminus": below,
            "color": f"{style.colour}59",
            "thickness": 8,
            "width": 0,
        }
    return trace


def _axis(axis: Axis) -> dict[str, Any]:
    place = float if axis.is_linear else math.log10
    found: dict[str, Any] = {"title": {"text": axis.label}, "type": "linear" if axis.is_linear else "log"}
    found["range"] = [place(axis.low), place(axis.high)]
    if axis.scale == "seconds":
        found |= {"tickformat": ".3~s", "ticksuffix": "s"}
    elif not axis.is_linear:
        found["tickformat"] = ",.3~r"
    found |= _spacing(axis)
    ticks: dict[float, str] = {}
    room = (place(axis.high) - place(axis.low)) / (MOST_TICKS + 1)
    for value, text in _named_ticks(axis):
        if axis.low <= value <= axis.high and (not ticks or place(value) - place(max(ticks)) > room):
            ticks[value] = text
    return found | ({"tickmode": "array", "tickvals": [*ticks], "ticktext": [*ticks.values()]} if ticks else {})


def _named_ticks(axis: Axis) -> list[tuple[float, str]]:
    if axis.scale == "seconds" and "dtick" in _spacing(axis):  # Plotly gives only the decades their unit
        multiples = (1, 2, 5) if _spacing(axis)["dtick"] == "D2" else (1,)
        return [
            (n * 10.0**power, f"{n * 10 ** (power % 3)} {UNITS[power // 3]}")
            for power in range(-9, 3)
            for n in multiples
        ]
    texts = axis.tick_texts or [byte_size(n) if axis.scale == "bytes" else f"{n:,.0f}" for n in axis.preferred_ticks]
    return list(zip(axis.preferred_ticks, map(_text, texts), strict=True))


def _spacing(axis: Axis) -> dict[str, Any]:
    """Or it would label every digit of each decade."""
    if axis.is_linear or axis.high <= 10 * axis.low:
        return {}
    return {"dtick": "D2" if axis.high < 300 * axis.low else math.ceil(math.log10(axis.high / axis.low) / MOST_TICKS)}


def _text(text: str) -> str:
    """Plotly reads some of HTML in its labels."""
    lines = [part for line in printable(text).splitlines() for part in textwrap.wrap(line, 40)[:6]]
    return "<br>".join(html.escape(line, quote=False) for line in lines)
