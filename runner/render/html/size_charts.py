"""The charts of one workload against its size: its rate, and for transfers the time to queue and to finish."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from runner.core.grouping import grouped
from runner.core.metrics import METRICS
from runner.render.html.chart import COLOURS, DASHES, GREY, Axis, Chart, Line, Style
from runner.render.labels import phrase, varying
from runner.render.rows import Row

_MOST_LINES = 8
_CLOSEST = ("framework", "sweep", "side", "mode")  # the fields whose values most need to be in one chart


@dataclass(frozen=True)
class Series:
    label: str
    style: Style
    rows: list[Row]  # by size


def rate_charts(rows: list[Row], frameworks: list[str]) -> list[Chart]:
    """`rows` are the timed ones of a workload. A framework's place in `frameworks` gives its colour everywhere."""
    metric = _common_rate(rows)

    def line(series: Series) -> list[Line]:
        points, intervals = [], []
        for row in series.rows:
            size, time_s = row.result.task.size, row.metrics["time_s"]
            rate = 1 / time_s if metric == "iters_per_s" else row.metrics[metric]
            points.append((size, rate))
            if row.interval_s and row.interval_s[0] > 0:
                intervals.append((size, rate * time_s / row.interval_s[1], rate * time_s / row.interval_s[0]))
        return [Line(series.label, series.style, points, intervals, [row.tip for row in series.rows])]  # type: ignore[arg-type]

    return _charts(
        _panels(rows, frameworks, len(DASHES)), line, lambda ys: Axis.over(METRICS[metric].unit, "decimal", ys)
    )


def queue_charts(rows: list[Row], frameworks: list[str]) -> list[Chart]:
    def lines(series: Series) -> list[Line]:
        def points(metric: str) -> list[tuple[float, float]]:
            return [(row.result.task.size, row.metrics[metric]) for row in series.rows]

        queued = replace(series.style, dash=DASHES[1], hollow=True)
        tips = [f"{row.tip}\nqueued in {row.text('queue_s')}" for row in series.rows]
        return [
            Line("", queued, points("queue_s"), tips=tips, keys=(series.label, "queued")),
            Line(series.label, series.style, points("time_s"), tips=tips, keys=("finished",)),
        ]

    known = [row for row in rows if row.metrics.get("queue_s", 0) > 0]
    charts = _charts(_panels(known, frameworks, 1), lines, lambda ys: Axis.over("time of one transfer", "seconds", ys))
    key = [("finished", Style(GREY)), ("queued", Style(GREY, dash=DASHES[1]))]
    return [replace(chart, legend=chart.legend + key) for chart in charts]


def _charts(
    panels: list[tuple[str, list[Series]]],
    make_lines: Callable[[Series], list[Line]],
    make_y: Callable[[list[float]], Axis],
) -> list[Chart]:
    """The charts share their axes, so that they can be read against each other."""
    drawn = [(title, [line for series in panel for line in make_lines(series)]) for title, panel in panels]
    points = [point for _, lines in drawn for line in lines for point in line.points]
    sizes = sorted({x for x, _ in points})
    if len(sizes) < 2:
        return []
    unit = panels[0][1][0].rows[0].result.declared.size_unit
    x = Axis.over("size in elements" if unit == "elements" else "size", "bytes" if unit == "bytes" else "count", sizes)
    x = replace(x, preferred_ticks=tuple(sizes))
    # An interval from two rounds can span decades. It may run off the chart, rather than flatten every line.
    ys = [y for _, y in points]
    ends = [end for _, lines in drawn for line in lines for _, *both in line.intervals for end in both]
    least, most = min(ys) / 2, max(ys) * 2
    y = make_y(ys + [min(max(end, least), most) for end in ends])
    return [
        Chart(title, x, y, lines, [(line.label, line.style) for line in lines if line.label]) for title, lines in drawn
    ]


def _panels(rows: list[Row], frameworks: list[str], most_variants: int) -> list[tuple[str, list[Series]]]:
    """Colour shows one field, dashes as many more as stay readable, and each mix of the others gets a chart."""
    names = [name for name in varying([row.fields for row in rows]) if name not in ("size", "label")]
    names.sort(key=lambda name: _CLOSEST.index(name) if name in _CLOSEST else len(_CLOSEST))

    def values(fields: list[str]) -> list[tuple[str | None, ...]]:
        return list(grouped(rows, lambda row: _values(row, fields)))

    if "sweep" in names[1:] and len(values([names[0], "sweep"])) > _MOST_LINES:
        names.sort(key=lambda name: name != "sweep")  # sweeps stay overlaid, and the frameworks part instead

    hue = names[:1]
    hues: list[tuple[str | None, ...]] = [(name,) for name in frameworks] if hue == ["framework"] else values(hue)
    dashed: list[str] = []
    for name in names[1:]:
        lines, variants = len(values([*hue, *dashed, name])), len(values([*dashed, name]))
        adds_nothing = lines == len(values(hue + dashed))
        if adds_nothing and not dashed:
            hue.append(name)
            hues = hues if hue[0] == "framework" else values(hue)
        elif variants <= most_variants and lines <= _MOST_LINES:
            dashed.append(name)
    faceted = [name for name in names if name not in hue + dashed]
    variant_values = values(dashed)
    coloured = hue[:1] if hue[:1] == ["framework"] else hue

    def hue_index(row: Row) -> int:
        return hues.index(_values(row, coloured))

    def series(members: list[Row]) -> Series:
        first = members[0]
        style = Style.nth(hue_index(first), variant_values.index(_values(first, dashed)))
        label = first.result.label if len({row.result.label for row in members}) == 1 else None
        name = ": ".join(filter(None, [label, _describe(first, hue + dashed)]))
        return Series(name, style, sorted(members, key=lambda row: row.result.task.size))

    panels = grouped(rows, lambda row: (_values(row, faceted), hue_index(row) // len(COLOURS))).values()
    return [
        (_describe(panel[0], faceted), [series(each) for each in grouped(panel, lambda r: _values(r, names)).values()])
        for panel in panels
    ]


def _values(row: Row, names: list[str]) -> tuple[str | None, ...]:
    return tuple(row.fields.get(name) for name in names)


def _describe(row: Row, names: list[str]) -> str:
    return phrase({name: row.fields.get(name, "unset") for name in names})


def _common_rate(rows: list[Row]) -> str:
    """One chart has one unit, though a matmul headlines GB/s at the sizes where memory bounds it."""
    for metric in ("gflops", "gbps"):
        if any(row.result.headline == metric for row in rows) and all(row.metrics.get(metric, 0) > 0 for row in rows):
            return metric
    return "iters_per_s"
