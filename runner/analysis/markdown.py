"""The table for a colleague, a pull request or a notebook: with each note once, and where it was measured."""

from __future__ import annotations

import re

from runner.analysis.columns import Column, figure_columns, filled, metric_columns
from runner.analysis.labels import heading, title, varying
from runner.analysis.notes import notes, numbered
from runner.analysis.provenance import measured_on
from runner.analysis.ranking import ranked
from runner.analysis.text import one_line
from runner.core.result import Result

# An underscore inside a word, as in mm_pw, is no markup. ":" before "//", "www." and "@" would become links.
_MARKUP = re.compile(r"[\\`*\[\]|~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def as_markdown(results: list[Result]) -> str:
    rows = [row for group in ranked(results) for row in group]
    fields, found = [row.fields for row in rows], numbered(notes(rows))
    columns = [
        *(Column(title(name), [row.own.get(name, "") for row in rows]) for name in varying(fields)),
        Column("status", [f"{row.result.status} {row.marks}".strip() for row in rows]),
        *figure_columns(rows),
        *metric_columns(rows, "table"),
        Column("notes", [", ".join(map(str, row.notes)) for row in rows]),
    ]
    key = "`tie` is shown to be within 10%; `unsure` means that the intervals show neither that nor a gap."
    parts = [
        f"All rows: {escaped(heading([row.result for row in rows], fields))}",
        markdown_table(filled(columns)),
        "\n".join(
            f"{number}. {note.kind}: {escaped(' '.join(note.message.split()))}" for number, note in found.items()
        ),
        key if any(row.standing for row in rows) else "",
        escaped(measured_on(results)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def markdown_table(columns: list[Column]) -> str:
    cells = [[escaped(each.heading), "--:" if each.right else "---", *map(escaped, each.cells)] for each in columns]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*cells, strict=True))


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)
