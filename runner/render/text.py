"""Users' text made safe to show, and laid out by the room it takes on a terminal."""

from __future__ import annotations

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from runner.core.messages import printable


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def pad(text: str, width: int, right: bool = False) -> str:
    room = " " * (width - cell_len(text))
    return room + text if right else text + room


def wrap(text: str, width: int, first: str = "", rest: str = "  ") -> list[str]:
    """Like `textwrap.wrap`, which would count a double-width character as one column."""
    room = max(width - max(len(first), len(rest)), 2)
    lines = [line.plain.strip() for line in Text(printable(text)).wrap(Console(), room, overflow="fold")]
    return [(rest if number else first) + line for number, line in enumerate(filter(None, lines))]
