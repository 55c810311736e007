"""A chart as plain values, and the colours and shapes that tell its lines apart."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

# Okabe and Ito's colours, less the yellow, which vanishes on white. Each has a marker, so none relies on colour alone.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#9a7b4f")
GREY = "#848d97"  # shows on light and dark
DASHES: tuple[tuple[float, ...], ...] = ((), (4, 2), (1, 1.5), (5, 1.5, 1, 1.5))

# Plotly's name for each marker, and its outline for the legend.
MARKERS = {
    "circle": "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "square": "M-3.6-3.6h7.2v7.2h-7.2z",
    "triangle-up": "M0-4.2 4.2 4.2h-8.4z",
    "diamond": "M0-5 5 0 0 5-5 0z",
    "triangle-down": "M0 4.2 4.2-4.2h-8.4z",
    "cross": "M-1.5-4.5h3v3h3v3h-3v3h-3v-3h-3v-3h3z",
    "triangle-left": "M-4.2 0 4.2-4.2v8.4z",
}

Scale = Literal["decimal", "count", "bytes", "seconds"]


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str | None = None
    dash: tuple[float, ...] | None = ()  # () is a solid line, None is no line
    hollow: bool = False

    @classmethod
    def nth(cls, hue: int, variant: int = 0) -> Style:
        return cls(COLOURS[hue % len(COLOURS)], marker(hue), DASHES[variant], hollow=variant % 2 == 1)

    @property
    def outline(self) -> str:
        return MARKERS[self.marker] if self.marker else ""


def marker(index: int) -> str:
    return list(MARKERS)[index % len(MARKERS)]


@dataclass(frozen=True)
class Line:
    label: str
    style: Style
    points: list[tuple[float, float]]
    intervals: list[tuple[float, float, float]] = field(default_factory=list)  # x, low, high
    tips: list[str] = field(default_factory=list)  # what hovering each point shows
    keys: tuple[str, ...] = ()  # the entries of the legend that hide it, besides its own label


@dataclass(frozen=True)
class Axis:
    label: str  # never a user's text: that goes in the title and the legend, which the page escapes
    scale: Scale
    low: float
    high: float
    preferred_ticks: tuple[float, ...] = ()
    tick_texts: tuple[str, ...] = ()  # of those, in place of their values
    is_linear: bool = False  # and not logarithmic

    @classmethod
    def over(cls, label: str, scale: Scale, values: list[float]) -> Axis:
        low, high = min(values), max(values)
        # An axis that spanned less than a doubling would blow noise up into a trend.
        margin = max((high / low) ** 0.05, (2.1 * low / high) ** 0.5)
        return cls(label, scale, low / margin, high * margin)


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: list[Line]
    legend: list[tuple[str, Style]]
    marks: list[tuple[float, str]] = field(default_factory=list)  # upright lines, each with its text
