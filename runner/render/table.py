"""The table that ends a sweep on the terminal."""

from __future__ import annotations

from dataclasses import replace

from rich.cells import set_cell_size

from runner.analysis.ranking import ranked
from runner.analysis.soundness import soundness
from runner.core.grouping import grouped
from runner.core.result import Result
from runner.render import asides
from runner.render.columns import Column, aligned_lines, figure_columns, filled, metric_columns
from runner.render.findings import findings
from runner.render.labels import Fields, assignments, heading, title, varying
from runner.render.notes import Note, notes, numbered, status_counts
from runner.render.rows import Row
from runner.render.text import one_line, wrap

_GAP = "  "
_STAYING = ("label", "framework")
_NAMED = 4  # rows that a note names before it only counts them


def render(results: list[Result], width: int = 100) -> str:
    rows = [row for group in ranked(results) for row in group]
    if not rows:
        return "no tasks"
    shown = [row for row in rows if row.result.status != "pending"]
    found = notes(rows)
    warnings = numbered([note for note in found if note.kind == "warning"])
    grid = _grid(shown, varying([row.fields for row in rows]), width) if shown else []
    parts = [
        wrap(heading([row.result for row in rows], [row.fields for row in rows]), width),
        grid,
        _problems([note for note in found if note.kind != "warning"], width) + _warnings(warnings, width, len(grid)),
        *asides.as_lines(findings(results), width),
        wrap(_summary(rows), width) + ([one_line(sound.line)] if (sound := soundness(results)) else []),
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _grid(rows: list[Row], names: list[str], width: int) -> list[str]:
    """Fields that there is no room for move out of the columns, into a heading above the rows that share them."""
    keys, figures = _key_columns(rows, names), _figure_columns(rows)
    if len(rows) > _NAMED and all(row.result.label for row in rows) and _width(keys + figures) > width:
        keys = _key_columns(rows := _told_by_label(rows), names)
    extras = metric_columns(rows, "table")
    # What only a few rows have, such as integrity's counts, would cost all the others their room, so it may go below.
    common = [each for each in extras if _width(keys + figures + extras) <= width or _is_common(each)]
    figures, extras = figures[:-1] + common + figures[-1:], [each for each in extras if each not in common]
    figures = filled(figures)
    moved: set[str] = set()
    while keys and _width(keys + figures) > width:
        leaving = max(keys, key=_readiness_to_leave)
        keys.remove(leaving)
        moved.update(leaving.fields)
    while len(figures) > 1 and _width(figures) > width:
        extras.insert(0, figures.pop())
    columns = keys + figures
    top, *body = aligned_lines(columns)
    is_labelled = any(column.heading == "label" and all(column.cells) for column in keys)
    if is_labelled and len(set(zip(*(column.cells for column in keys), strict=True))) == len(rows) > _NAMED:
        moved.clear()  # the rows are told apart already

    def above(index: int) -> str:
        return assignments({name: value for name, value in rows[index].own.items() if name in moved})

    lines = [top, _GAP.join("-" * column.width for column in columns)]
    for text, indices in grouped(range(len(rows)), above).items():
        if moved:
            lines += ["", *wrap(f"{text or 'others'}:", width)]
        for index in indices:
            lines.append(body[index])
            below = [f"{column.heading} {column.cells[index]}".strip() for column in extras if column.cells[index]]
            lines += wrap(", ".join(below), width, "    ", "    ")
    return lines


def _told_by_label(rows: list[Row]) -> list[Row]:
    """Without the fields that a row's label settles, but for what it is and how large."""
    by_label = grouped(rows, lambda row: row.result.label)
    kept = {
        label: ("label", "workload", "size", *varying([row.fields for row in own])) for label, own in by_label.items()
    }
    return [replace(row, own=_only(row.own, kept[row.result.label])) for row in rows]


def _key_columns(rows: list[Row], names: list[str]) -> list[Column]:
    # Options of different workloads share one column, where a column each would be mostly empty.
    options = tuple(name for name in names if name.startswith("options."))
    merged = len(options) > 1 and len({row.fields["workload"] for row in rows}) > 1
    columns = []
    for name in names:
        if not merged or name not in options:
            columns.append(Column(title(name), [row.own.get(name, "") for row in rows], name == "size", (name,)))
        elif name == options[0]:
            columns.append(Column("options", [assignments(_only(row.own, options)) for row in rows], False, options))
    return filled(columns)


def _figure_columns(rows: list[Row]) -> list[Column]:
    time, spread, rate, versus, *rest = figure_columns(rows)
    time = replace(time, cells=[cell or row.result.status for cell, row in zip(time.cells, rows, strict=True)])
    marks = [f"{row.marks} {_numbers(row.notes)}".strip() for row in rows]
    return [time, spread, _aligned(rate), _aligned(versus), *rest, Column("", marks)]


def _numbers(notes: list[int]) -> str:
    return f"[{','.join(map(str, notes[:_NAMED]))}{'…' * (len(notes) > _NAMED)}]" if notes else ""


def _aligned(column: Column) -> Column:
    """Pads what follows the numbers to one length, so that they line up."""
    parts = [cell.partition(" ") for cell in column.cells]
    longest = max(len(space + word) for _, space, word in parts)
    return replace(
        column, cells=[f"{number}{space + word:{longest}}" if number else "" for number, space, word in parts]
    )


def _width(columns: list[Column]) -> int:
    return sum(column.width + len(_GAP) for column in columns if any(column.cells)) - len(_GAP)


def _is_common(column: Column) -> bool:
    return sum(map(bool, column.cells)) > max(1, len(column.cells) / 4)


def _readiness_to_leave(column: Column) -> tuple[bool, bool, int]:
    """A sprawling column goes first, and the framework and the label, which rows are read for, last."""
    return column.width > (32 if column.heading == "label" else 24), column.heading not in _STAYING, -_runs(column)


def _runs(column: Column) -> int:
    """How often the value changes down the column. The one that changes least makes the fewest headings."""
    return sum(above != below for above, below in zip(column.cells, column.cells[1:], strict=False))


def _only(fields: Fields, names: tuple[str, ...]) -> Fields:
    return {name: value for name, value in fields.items() if name in names}


def _problems(found: list[Note], width: int) -> list[str]:
    lines = []
    for note in found:
        lines += wrap(f"{note.kind}: {note.message}", width) + wrap(_some(note.labels), width, "  in ", "     ")
    return lines


def _warnings(found: dict[int, Note], width: int, room: int) -> list[str]:
    """In no more lines than `room`. The last lose their remedies first, and are then only counted."""
    texts = [f"warning: [{number}] {note.message}" for number, note in found.items()]
    blocks = [wrap(text, width) for text in texts]
    for index in reversed(range(len(blocks))):
        if sum(map(len, blocks)) > room and len(blocks[index]) > 1:
            first, *more = wrap(texts[index].partition(". ")[0].removesuffix(".") + ".", width)
            blocks[index] = [f"{set_cell_size(first, width - 1).rstrip()}…" if more else first]
    lines = [line for block in blocks for line in block]
    if len(lines) > room:
        lines[room - 1 :] = wrap(f"and {len(lines) - room + 1} more: `export --format markdown` has them.", width)[:1]
    return lines


def _some(labels: list[str]) -> str:
    named = "; ".join(one_line(label) for label in labels[:_NAMED])
    return named if len(labels) <= _NAMED else f"{named}; and {len(labels) - _NAMED} more"


def _summary(rows: list[Row]) -> str:
    counts = status_counts(rows)
    missed = counts.pop("missed", 0)
    sentences = [", ".join(f"{count} {status}" for status, count in counts.items()) + "."]
    if missed:
        sentences.append(f"{missed} missed a pass mark.")
    if "pending" in counts:
        sentences.append("`tensorbench resume` runs what is pending.")
    if stopped := sum(row.timed and row.result.is_unfinished for row in rows):
        sentences.append(f"{stopped} stopped early.")
    if any(row.standing == "unsure" for row in rows):
        lacking = any(row.ratio and row.interval_s is None for row in rows)
        sentences.append(f"Unsure: {'no interval; measure.rounds=3 gives one' if lacking else 'ab can settle it'}.")
    if {row.result.bound for row in rows if row.timed} - {"link", None} == {"launch"}:
        sentences.append("Launching sets every pace here, not the device: suite=peak shows what that can do.")
    return " ".join(sentences)
