"""What stands beneath the table: a sentence, and a small table of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from runner.render.columns import Column, aligned_lines
from runner.render.markup import escaped, markdown_table
from runner.render.text import one_line, wrap


@dataclass(frozen=True)
class Aside:
    sentence: str
    columns: list[Column] = field(default_factory=list)
    command: str | None = None  # to paste, so it is never wrapped


def as_lines(asides: Sequence[Aside], width: int) -> list[list[str]]:
    return [
        [*wrap(each.sentence, width), *(f"  {line}" for line in (*aligned_lines(each.columns), *_command(each)))]
        for each in asides
    ]


def as_markdown(asides: Sequence[Aside]) -> str:
    parts = (
        part
        for each in asides
        for part in (
            escaped(each.sentence),
            each.columns and markdown_table(each.columns),
            *(f"    {line}" for line in _command(each)),
        )
    )
    return "\n\n".join(filter(None, parts))  # type: ignore[arg-type]


def as_text(asides: Sequence[Aside], format: str) -> str:
    return as_markdown(asides) if format == "markdown" else "\n\n".join(map("\n".join, as_lines(asides, 100)))


def _command(aside: Aside) -> list[str]:
    return [one_line(aside.command)] if aside.command else []
