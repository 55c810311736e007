"""The columns of figures that the terminal's table, Markdown and the report share."""

from __future__ import annotations

from dataclasses import dataclass

from rich.cells import cell_len

from runner.core.metrics import METRICS
from runner.render.rows import Row
from runner.render.text import one_line, pad


@dataclass
class Column:
    heading: str
    cells: list[str]
    right: bool = False
    fields: tuple[str, ...] = ()  # the task's fields that it shows; none for a figure

    def __post_init__(self) -> None:
        self.heading, self.cells = one_line(self.heading), [one_line(cell) for cell in self.cells]
        self.width = max(map(cell_len, [self.heading, *self.cells]))


def figure_columns(rows: list[Row]) -> list[Column]:
    return [
        Column("time", [row.text("time_s") for row in rows], right=True),
        Column("95%", [row.spread for row in rows], right=True),
        Column("rate", [row.rate for row in rows], right=True),
        Column("vs best", [row.versus for row in rows], right=True),
        Column("roof", [row.text("roofline_pct") for row in rows], right=True),
        Column("bound", [(row.timed and row.result.bound) or "" for row in rows]),
    ]


def metric_columns(rows: list[Row], *places: str) -> list[Column]:
    """Of the metrics that ask for a column in those places. Only for a transfer does queueing tell anything."""
    names = [name for name, metric in METRICS.items() if metric.heading and metric.shown_in in places]
    names = [name for name in names if name != "queue_s" or rows[0].result.declared.transfer]
    if "tensor_memory_bytes" not in names and _memory_matters(rows):
        names.append("tensor_memory_bytes")
    return filled([Column(METRICS[name].heading, [row.text(name) for row in rows], right=True) for name in names])


def _memory_matters(rows: list[Row]) -> bool:
    """Where rivals of one dtype differ in it."""
    sizes: dict[object, list[float]] = {}
    for row in (row for row in rows if row.ratio and "tensor_memory_bytes" in row.metrics):
        sizes.setdefault((row.rivalry, row.result.task.dtype), []).append(row.metrics["tensor_memory_bytes"])
    return any(max(each) > max(1.2 * min(each), 2**16) for each in sizes.values())


def filled(columns: list[Column]) -> list[Column]:
    return [column for column in columns if any(column.cells)]


def aligned_lines(columns: list[Column]) -> list[str]:
    """The headings, and then each row."""
    padded = [[pad(cell, each.width, each.right) for cell in (each.heading, *each.cells)] for each in columns]
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
