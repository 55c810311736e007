"""Maps the usual spellings of a name, a key or an unquoted value to one form."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

from runner.config.values.schema import LATER_KEYS, OPEN_KEYS, SWEEP_KEYS, PointConfig
from runner.core.dtypes import DTYPES

REMOVED = object()  # the value of an axis that was written as `~key`

ALIASES = {
    **{name: dtype.aliases for name, dtype in DTYPES.items()},
    "torch": ("pytorch",),
    "paddle": ("paddlepaddle",),
    "numpy": ("np",),
    "cuda": ("gpu", "rocm", "hip"),
    "opencl": ("cl",),
    "mps": ("metal",),
    "mm": ("matmul",),
    "compiled": ("compile",),
}
_CASE_INSENSITIVE_KEYS = {"suite", *SWEEP_KEYS, *PointConfig.__dataclass_fields__} - {*LATER_KEYS}
_NAME_OF_ALIAS = {alias: name for name, aliases in ALIASES.items() for alias in aliases}
_INTEGER = re.compile(r"[+-]?(0|[1-9](_?\d)*)")
_DECIMAL = re.compile(r"[+-]?((0|[1-9](_?\d)*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


class Typed(str):
    """Text that was typed without quotes. What it means depends on its key: `1.10` is a number, or a version."""


def choose(text: str, names: Iterable[str]) -> str | None:
    """Returns the name that the text means, in any letter case or by an alias, or None if it means none of them."""
    names = list(names)
    if text in names:
        return str(text)
    folded = text.strip().lower().replace("-", "_")
    by_folded = {name.lower().replace("-", "_"): name for name in names}
    return by_folded.get(folded) or by_folded.get(_NAME_OF_ALIAS.get(folded, ""))


def canonical_key(key: str) -> str:
    """Returns the key in lower case, except for the parts that the user names, such as BEAM in `env.BEAM`."""
    for root in OPEN_KEYS:
        if root != "expect" and key.lower().startswith(f"{root}."):
            return root + key[len(root) :]
    head, dot, rest = key.partition(".")
    if head.lower() == "workload":  # an option is matched once its workload is known
        return f"workload{dot}{rest}"
    return key.lower() if head.lower() in _CASE_INSENSITIVE_KEYS else key


def plain(value: Any) -> Any:
    """Returns the value with each `Typed` text in it read as Hydra would: as a number, a boolean, null or text."""
    return map_leaves(value, _plain_leaf)


def map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    """Returns a copy of nested lists and dicts, with the function applied to every other value in them."""
    if isinstance(value, list):
        return [map_leaves(item, function) for item in value]
    if isinstance(value, dict):
        return {key: map_leaves(item, function) for key, item in value.items()}
    return function(value)


def _plain_leaf(value: Any) -> Any:
    if not isinstance(value, Typed):
        return value
    if _INTEGER.fullmatch(value) and len(value) < 100:
        return int(value)
    if _DECIMAL.fullmatch(value):
        return float(value)
    return {"true": True, "false": False, "null": None}.get(value.lower(), str(value))
