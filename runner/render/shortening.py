"""Shortens the names of operators, such as a call with all its arguments, to the room that a terminal has for them."""

from __future__ import annotations

import os
import re

from rich.cells import cell_len, set_cell_size

from runner.core.grouping import grouped

_IMPLIED = re.compile(r"^aten\.|\bfloat(?=\[)")
_STRIDES = re.compile(r"\.strides\([^()]*\)")


def shortened(names: list[str], width: int) -> list[str]:
    """Returns names of at most this width. Where two would become alike, they keep the part in which they differ."""
    if max(map(cell_len, names), default=0) <= width:
        return names
    brief = [re.sub(r"(?<=\d), (?=-?\d[\d, -]*\])", ",", _IMPLIED.sub("", name)) for name in names]
    short = {}
    for text, alike in grouped(dict.fromkeys(brief), lambda name: _cut(_STRIDES.sub("", name), width)).items():
        common = os.path.commonprefix(alike)  # noqa: RUF071
        start = max(common.rfind(" ") + 1, common.rfind(".strides"), len(common) - width // 4)
        for name in alike:
            differing = name if start <= width // 2 else _cut(name, width // 2) + name[start:]
            short[name] = text if len(alike) == 1 else _cut(name if cell_len(name) <= width else differing, width)
    return [short[name] for name in brief]


def _cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else f"{set_cell_size(text, width - 1)}…"
