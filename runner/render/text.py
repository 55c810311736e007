"""Makes users' text safe to show, and lays text out by the room that it takes on a terminal."""

from __future__ import annotations

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from runner.core.messages import printable
from runner.core.units import figure


def one_line(text: str) -> str:
    """Returns printable text in which line breaks and tabs are spelt out."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def pad(text: str, width: int, right: bool = False) -> str:
    """Adds spaces up to a width in terminal columns. `right` aligns the text to the right."""
    spaces = " " * (width - cell_len(text))
    return spaces + text if right else text + spaces


def wrap(text: str, width: int, first_indent: str = "", indent: str = "  ") -> list[str]:
    """Wraps text into lines. `textwrap.wrap` will not do, because it counts a double-width character as one column."""
    room = max(width - max(len(first_indent), len(indent)), 2)
    lines = [line.plain.strip() for line in Text(printable(text)).wrap(Console(), room, overflow="fold")]
    return [(indent if number else first_indent) + line for number, line in enumerate(filter(None, lines))]


def first_few(texts: list[str], limit: int) -> str:
    """Joins the first texts and counts the others, as in "a; b; and 3 more"."""
    return "; ".join(texts if len(texts) <= limit else [*texts[:limit], f"and {len(texts) - limit} more"])


def ratio_text(ratio: float) -> str:
    return f"{figure(ratio)}×"
