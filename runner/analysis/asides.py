"""What stands beneath the table: a sentence, and a small table of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from runner.analysis.columns import Column, aligned_lines
from runner.analysis.markup import escaped, markdown_table
from runner.analysis.text import wrap


@dataclass(frozen=True)
class Aside:
    sentence: str
    columns: list[Column] = field(default_factory=list)


def as_lines(asides: Sequence[Aside], width: int) -> list[list[str]]:
    return [[*wrap(each.sentence, width), *(f"  {line}" for line in aligned_lines(each.columns))] for each in asides]


def as_markdown(asides: Sequence[Aside]) -> str:
    parts = (
        part for each in asides for part in (escaped(each.sentence), each.columns and markdown_table(each.columns))
    )
    return "\n\n".join(filter(None, parts))  # type: ignore[arg-type]
