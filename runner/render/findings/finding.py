"""Defines a finding, and writes findings for the terminal and as Markdown. The HTML report has its own template."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from runner.core.messages import printable
from runner.render.columns import Column, aligned_lines, fitted, markdown_table
from runner.render.text import escaped, one_line, wrap


@dataclass(frozen=True)
class Finding:
    """A sentence, which a small table or a command may follow."""

    sentence: str
    columns: list[Column] = field(default_factory=list)
    command: str = ""  # the user will paste it, so it is never wrapped

    def lines(self, width: int = 100) -> list[str]:
        """Returns the finding's lines for a terminal."""
        table = aligned_lines(fitted(self.columns, width - 2))
        indented = [f"  {line}" for line in [*table, one_line(self.command)] if line]
        return wrap(self.sentence, width) + indented

    def markdown(self) -> str:
        command = f"    {one_line(self.command)}" if self.command else ""
        return "\n\n".join(filter(None, [escaped(self.sentence), markdown_table(self.columns), command]))


def as_text(findings: Sequence[Finding], format: str) -> str:
    """Returns the findings as Markdown if `format` is "markdown", and otherwise as text for a terminal."""
    return "\n\n".join(f.markdown() if format == "markdown" else "\n".join(f.lines()) for f in findings)


def table_with_notes(
    columns: list[Column], notes: list[str], as_markdown: bool, findings: Sequence[Finding] = (), summary: str = ""
) -> str:
    """Returns a table followed by its findings, its notes and a summary, as Markdown or for a terminal."""
    if as_markdown:
        paragraphs = [markdown_table(columns), *(finding.markdown() for finding in findings)]
        return "\n\n".join(filter(None, [*paragraphs, *(f"Note on {escaped(note)}" for note in notes), summary]))
    finding_lines = [line for finding in findings for line in (*finding.lines(), "")]
    return printable("\n".join([*aligned_lines(columns), "", *finding_lines, *notes, summary]).rstrip())
