"""Defines a table's column, and the columns of figures that the terminal's table, Markdown and the report share."""

from __future__ import annotations

from dataclasses import dataclass, replace

from rich.cells import cell_len

from runner.core.grouping import grouped
from runner.core.metrics import METRICS
from runner.core.percentiles import PERCENTILES
from runner.render.rows import Row
from runner.render.shortening import shortened
from runner.render.text import escaped, one_line

_LEAST_WIDTH = 36  # of a column that is shortened


@dataclass
class Column:
    heading: str
    cells: list[str]
    right: bool = False  # whether it is aligned to the right
    fields: tuple[str, ...] = ()  # the task's fields that it shows; a column of figures has none
    may_shorten: bool = False  # whether a terminal may cut its cells, which are the names of operators

    def __post_init__(self) -> None:
        self.heading, self.cells = one_line(self.heading), [one_line(cell) for cell in self.cells]
        self.width = max(map(cell_len, [self.heading, *self.cells]))

    def padded(self, cell: str) -> str:
        """Adds spaces up to the column's width, which counts a double-width character as two."""
        spaces = " " * (self.width - cell_len(cell))
        return spaces + cell if self.right else cell + spaces


def figure_columns(rows: list[Row]) -> list[Column]:
    """Returns the columns that every table of results starts from."""
    return [
        Column("time", [row.text("time_s") for row in rows], right=True),
        Column("95%", [row.spread for row in rows], right=True),
        Column("rate", [row.rate for row in rows], right=True),
        Column("vs best", [row.versus for row in rows], right=True),
        Column("roof", [row.text("roofline_pct") for row in rows], right=True),
        Column("bound", [(row.result.bound or "") if row.timed else "" for row in rows]),
    ]


def metric_columns(rows: list[Row], *places: str) -> list[Column]:
    """Returns a column for each further metric whose `shown_in` is one of `places`, if any row has that metric."""
    names = [name for name, metric in METRICS.items() if metric.heading and metric.shown_in in places]
    # The time to queue the work is informative only for a transfer.
    names = [name for name in names if name != "queue_s" or rows[0].result.declared.transfer]
    # Transfers have percentiles without being asked for them, and the terminal has little room.
    if "report" not in places and not any(map(_asks_for_percentiles, rows)):
        names = [name for name in names if name not in PERCENTILES]
    if "tensor_memory_bytes" not in names and _memory_differs(rows):
        names.append("tensor_memory_bytes")
    return filled([Column(METRICS[name].heading, [row.text(name) for row in rows], right=True) for name in names])


def _asks_for_percentiles(row: Row) -> bool:
    declared, has_mark = row.result.declared, bool(PERCENTILES.keys() & row.result.expect)
    return row.result.task.sync == "each" and (has_mark or not declared.transfer or declared.is_collective)


def _memory_differs(rows: list[Row]) -> bool:
    """Returns whether comparable rows of one dtype differ by over 20% in tensor memory, and use more than 64 KiB."""
    ranked = [row for row in rows if row.ratio and "tensor_memory_bytes" in row.metrics]
    groups = grouped(ranked, lambda row: (row.group, row.result.task.dtype)).values()
    sizes_by_group = ([row.metrics["tensor_memory_bytes"] for row in group] for group in groups)
    return any(max(sizes) > max(1.2 * min(sizes), 2**16) for sizes in sizes_by_group)


def filled(columns: list[Column]) -> list[Column]:
    """Returns the columns that are not empty."""
    return [column for column in columns if any(column.cells)]


def fitted(columns: list[Column], width: int) -> list[Column]:
    """Shortens the column that allows it, so that the lines have this width."""
    room = max(_LEAST_WIDTH, width - sum(column.width + 2 for column in columns if not column.may_shorten))
    return [replace(col, cells=shortened(col.cells, room)) if col.may_shorten else col for col in columns]


def aligned_lines(columns: list[Column]) -> list[str]:
    """Returns the line of headings, and then a line for each row."""
    padded = [map(column.padded, [column.heading, *column.cells]) for column in columns]
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]


def markdown_table(columns: list[Column]) -> str:
    cells = [[escaped(col.heading), "--:" if col.right else "---", *map(escaped, col.cells)] for col in columns]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*cells, strict=True))
