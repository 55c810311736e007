"""Markdown in which users' text stays text."""

from __future__ import annotations

import re

from runner.render.columns import Column
from runner.render.text import one_line

# An underscore inside a word, as in mm_pw, is no markup. ":" before "//", "www." and "@" would become links.
_MARKUP = re.compile(r"[\\`*\[\]|~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown_table(columns: list[Column]) -> str:
    cells = [[escaped(each.heading), "--:" if each.right else "---", *map(escaped, each.cells)] for each in columns]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*cells, strict=True))


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)
