"""Writes the table of results as Markdown, for a colleague or a pull request. It says where they were measured."""

from __future__ import annotations

from runner.analysis.comparison import Comparison
from runner.analysis.provenance import facts
from runner.core.result import Result
from runner.render import verdict_table
from runner.render.columns import Column, figure_columns, filled, markdown_table, metric_columns
from runner.render.findings.largest_size import largest_size_sentences
from runner.render.findings.soundness import soundness_line
from runner.render.findings.sweep import sweep_findings
from runner.render.labels import heading, title, varying
from runner.render.notes import notes, numbered, warnings_once
from runner.render.rows import ranked_rows
from runner.render.text import escaped

_LEGEND = "`tie` is shown to be within 10%; `unsure` means that the intervals show neither that nor a gap."


def as_markdown(results: list[Result]) -> str:
    rows = ranked_rows(results)
    fields, footnotes = [row.fields for row in rows], numbered(notes(rows))
    columns = [
        *(Column(title(name), [row.varying_fields.get(name, "") for row in rows]) for name in varying(fields)),
        Column("status", [f"{row.result.status} {row.marks}".strip() for row in rows]),
        *figure_columns(rows),
        *metric_columns(rows, "table"),
        Column("notes", [", ".join(map(str, row.notes)) for row in rows]),
    ]
    paragraphs = [
        f"All rows: {escaped(heading([row.result for row in rows], fields))}",
        markdown_table(filled(columns)),
        "\n".join(f"{n}. {note.kind}: {escaped(' '.join(note.message.split()))}" for n, note in footnotes.items()),
        _LEGEND if any(row.closeness for row in rows) else "",
        *(finding.markdown() for finding in sweep_findings(results)),
        verdict_table.render_stored(results, as_markdown=True),
        _measured_on(results),
        escaped(soundness_line(results)),
        *map(escaped, largest_size_sentences(results)),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def verdicts_as_markdown(comparisons: list[Comparison], metric: str, side_names: tuple[str, str], legend: str) -> str:
    """Returns the page that `--markdown FILE` writes. `legend` says what the two sides are."""
    sides = [side for comparison in comparisons for side in (comparison.a, comparison.b) if side]
    paragraphs = [verdict_table.render(comparisons, metric, side_names, as_markdown=True), escaped(legend)]
    paragraphs += [*(f"Warning: {escaped(text)}" for text in warnings_once(sides)), _measured_on(sides)]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _measured_on(results: list[Result]) -> str:
    """Returns a sentence about the machine, the libraries and the commit, or "" if the machine is not known."""
    known = facts([{"host": r.host, "commit": r.commit[:12] if r.commit else None, **r.environment} for r in results])
    machine = ", ".join(dict.fromkeys(known[name] for name in ("host", "device.name", "cpu") if name in known))
    versions = [f"{name.partition('.')[2]} {value}" for name, value in known.items() if name.startswith("versions.")]
    parts = [machine, ", ".join(versions), f"commit {known['commit']}" if "commit" in known else ""]
    return escaped(f"Measured by tensorbench on {'; '.join(filter(None, parts))}.") if machine else ""
