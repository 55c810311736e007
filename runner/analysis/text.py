"""Users' text made safe to show, and laid out by the room it takes on a terminal."""

from __future__ import annotations

import re

from rich.cells import cell_len, chop_cells

from runner.core.redaction import redact

# Controls, the marks that reorder or break a line, and the lone surrogates of file names that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """The text with credentials masked and with whatever could drive a terminal spelt out."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), redact(text))


def one_line(text: str) -> str:
    return inert(text).replace("\n", "\\n").replace("\t", "\\t")


def pad(text: str, width: int, right: bool = False) -> str:
    room = " " * (width - cell_len(text))
    return room + text if right else text + room


def wrap(text: str, width: int, first: str = "", rest: str = "  ") -> list[str]:
    """Like `textwrap.wrap`, which would count a double-width character as one column."""
    lines = []
    indent = first
    room = max(width - max(len(first), len(rest)), 2)
    for paragraph in inert(text).split("\n"):
        line = ""
        for word in (piece for whole in paragraph.split() for piece in chop_cells(whole, room)):
            if line and cell_len(f"{indent}{line} {word}") > width:
                lines.append(indent + line)
                indent, line = rest, ""
            line = f"{line} {word}" if line else word
        if line:
            lines.append(indent + line)
            indent = rest
    return lines
