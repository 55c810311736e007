"""Writes Markdown in which users' text is shown as it is, and never read as markup."""

from __future__ import annotations

import re

from runner.render.columns import Column
from runner.render.text import one_line

# This matches the characters that need a backslash. An underscore inside a word, as in mm_pw, needs none.
# Text that has "://", "www." or "@" in it would become a link.
_MARKUP = re.compile(r"[\\`*\[\]|~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown_table(columns: list[Column]) -> str:
    cells = [[escaped(col.heading), "--:" if col.right else "---", *map(escaped, col.cells)] for col in columns]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*cells, strict=True))


def escaped(text: str) -> str:
    """Returns the text on one line, with everything that Markdown or HTML would act on escaped."""
    return _MARKUP.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)
