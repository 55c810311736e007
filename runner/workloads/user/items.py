"""Reads `workload.items` and `workload.unit`, which state a rate in the user's own terms, such as tokens a second."""

from __future__ import annotations

import math
from typing import Any

from runner.core.errors import UsageError, suggest

_ARGS = "workload.args."


def stated_items(given: float | str | None, args: dict[str, Any]) -> float | str | None:
    """Returns the number of items, or else the target of the function that a worker must ask for it.

    Interpolations are resolved by now, so `${size}*${workload.args.length}` arrives as text such as "8*128".
    """
    if given is None or (isinstance(given, str) and ":" in given):
        return given
    try:
        count = math.prod(_factor(text.strip(), args) for text in str(given).split("*"))
    except ValueError:
        forms = "a number, an interpolation such as '${size}', or FILE.py:NAME"
        raise UsageError(f"needs workload.items to be {forms}, got {given}.") from None
    if not 0 < count < math.inf:
        raise UsageError(f"needs workload.items to be above 0, got {count:g}.")
    return int(count) if count == int(count) else count


def unit_name(given: str) -> str:
    """Returns "tokens" for either of "tokens" and "tokens/s"."""
    return given.strip().removesuffix("/s").strip()


def _factor(text: str, args: dict[str, Any]) -> float:
    if not text.startswith(_ARGS):
        return float(text)
    if (name := text.removeprefix(_ARGS)) not in args:
        raise UsageError(f"has {text} in workload.items, and that is not set. {suggest(name, args)}".strip())
    return float(str(args[name]))
