"""The table for a colleague, a pull request or a notebook: with each note once, and where it was measured."""

from __future__ import annotations

from runner.analysis.provenance import measured_on
from runner.analysis.ranking import ranked
from runner.analysis.soundness import soundness
from runner.core.result import Result
from runner.render import asides, verdict_table
from runner.render.columns import Column, figure_columns, filled, metric_columns
from runner.render.findings import findings
from runner.render.labels import heading, title, varying
from runner.render.markup import escaped, markdown_table
from runner.render.notes import notes, numbered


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
        asides.as_markdown(findings(results)),
        verdict_table.of_stored(results, as_markdown=True),
        escaped(measured_on(results)),
        escaped(sound.line) if (sound := soundness(results)) else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
