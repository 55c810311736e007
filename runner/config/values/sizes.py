"""Parses a size into an integer in the workload's own unit, a time into seconds, and memory into bytes."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import Any

from runner.core.errors import UsageError, suggest

LARGEST = 2**60

_NUMBER = r"[+-]?(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,2})?"
_AMOUNT = re.compile(rf"({_NUMBER})\s*(?:(b|bytes?)|([kmgt])i?b)?")
_SHAPE = re.compile(r"[1-9][0-9_]*(?:\s*[x×*]\s*[1-9][0-9_]*)+")
_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}
_SECONDS = {"ns": "1e-9", "us": "1e-6", "ms": "1e-3", "s": "1", "m": "60", "h": "3600"}


def parse_seconds(given: str) -> float | None:
    """Reads a time such as 20, 50ms, 200µs or 1h30m. Returns None if the text is not one."""
    text = re.sub("[µμ]", "u", given.strip().lower()[:200])  # the micro sign, and the Greek letter
    part = rf"({_NUMBER})\s*([num]?s|m|h)?(?:(?<=s)ec(?:ond)?s?|(?<=m)in(?:ute)?s?|(?<=h)(?:ou)?rs?)?\s*"
    parts = re.findall(part, text) if re.fullmatch(rf"(?:{part}){{1,3}}", text) else []
    seconds = [Fraction(number.replace("_", "")) * Fraction(_SECONDS[unit or "s"]) for number, unit in parts]
    lacks_unit = len(parts) > 1 and not all(unit for _, unit in parts)  # as in 1h30
    return None if lacks_unit or not seconds or min(seconds) < 0 else float(sum(seconds))


def parse_bytes(given: str) -> float | None:
    """Reads an amount of memory such as 2GB, in powers of 1024 as for a size. Returns None if the text is not one."""
    amount = _AMOUNT.fullmatch(given.strip().lower()[:200])
    return float(amount[1]) * 1024 ** _POWERS.get(amount[3], 0) if amount else None


def parse_duration(given: str) -> float:
    if not 0 < (seconds := parse_seconds(given) or 0) < 1e8:
        raise UsageError(f"measure.duration={given} is not a length of time. Write it as 20, 20s, 5m or 1h.")
    return seconds


def parse_sizes(given: Any, unit: str, item_bytes: int, named: dict[str, Any]) -> list[int]:
    """Returns one size, or several if `given` is the name of a list. The device will then choose one of them."""
    value = {name.lower(): value for name, value in named.items()}.get(str(given).strip().lower())
    sizes = value if value and isinstance(value, list) else [given]
    return [parse_size(size, unit, item_bytes, named) for size in sizes]


def parse_size(given: Any, unit: str, item_bytes: int, named: dict[str, Any]) -> int:
    """`unit` is "count" for a plain number, or "elements" or "bytes" for an amount of data."""
    text = str(given).strip().lower()
    if by_name := [value for name, value in named.items() if name.lower() == text]:
        return parse_size(by_name[0], unit, item_bytes, {})
    amount, shape = _AMOUNT.fullmatch(text[:200]), _SHAPE.fullmatch(text[:200])
    if isinstance(given, bool) or not (amount or shape) or len(text) > 200:
        raise UsageError(f"size={given} is not a size. {_remedy(text, unit, named)}")
    if unit == "count" and (shape or (amount and (amount[2] or amount[3]))):
        raise UsageError(f"takes a plain number as its size, not an amount of data, got size={given}. Try size=1024.")
    if amount is None:
        elements = math.prod(int(side.replace("_", "")) for side in re.findall(r"[0-9_]+", text))
        size = Fraction(elements * (item_bytes if unit == "bytes" else 1))
    else:
        size = Fraction(amount[1].replace("_", ""))
        if amount[2] or amount[3]:
            size *= Fraction(1024 ** _POWERS.get(amount[3], 0), item_bytes if unit == "elements" else 1)
            size = Fraction(math.floor(size)) if amount[3] else size  # 1.1GB is not meant to the byte
    if not 1 <= size <= LARGEST:
        raise UsageError(f"needs a size of at least 1{' and below 2^60' if size > 1 else ''}, got size={given}.")
    if size.denominator != 1:
        raise UsageError(f"needs a whole number{'' if unit == 'count' else f' of {unit}'}, got size={given}.")
    return int(size)


def _remedy(text: str, unit: str, named: dict[str, Any]) -> str:
    if text.startswith("["):
        return "A list is one value. To sweep, write size=8,16 on the command line, or put the list in a suite."
    if text.isalpha() and not named:
        return "Give size= a number, or add `sizes: {medium: …}` to the workload's YAML."
    if text.isalpha() and suggest(text, named).startswith("Did"):
        return suggest(text, named)
    if power := re.fullmatch(r"([0-9]{1,3})(?:\^|\*\*)([0-9]{1,2})", text):
        return f"Write it out: size={int(power[1]) ** int(power[2])}."
    forms = "1024 or 1e6" if unit == "count" else "1024, 1e6, 2MB (or B, KB, GB) or 512x512"
    return f"Write it as {forms}" + (f", or as one of {', '.join(named)}." if named else ".")
