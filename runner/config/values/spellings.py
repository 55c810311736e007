"""The ordinary other ways of writing a name, a key or a plain value."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from runner.config.values.schema import LATER_KEYS, OPEN_KEYS, SWEEP_KEYS, PointConfig
from runner.core.dtypes import DTYPES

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
_HEADS = {"suite", *SWEEP_KEYS, *PointConfig.__dataclass_fields__} - {*LATER_KEYS}
_MEANINGS = {alias: name for name, aliases in ALIASES.items() for alias in aliases}
_INTEGER = re.compile(r"[+-]?(0|[1-9](_?\d)*)")
_DECIMAL = re.compile(r"[+-]?((0|[1-9](_?\d)*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


class Typed(str):
    """Text that was typed without quotes. What it means depends on its key: `1.10` is a number, or a version."""


def choose(given: str, names: Iterable[str]) -> str | None:
    """The name that was meant, whatever its letter case or alias."""
    names = list(names)
    if given in names:
        return str(given)
    folded = given.strip().lower().replace("-", "_")
    by_case = {name.lower().replace("-", "_"): name for name in names}
    return by_case.get(folded) or by_case.get(_MEANINGS.get(folded, ""))


def canonical_key(key: str) -> str:
    """Lower case, except for the names that are the user's own."""
    for root in OPEN_KEYS:
        if root != "expect" and key.lower().startswith(f"{root}."):
            return root + key[len(root) :]
    head, dot, rest = key.partition(".")
    if head.lower() == "workload":  # an option is matched once its workload is known
        return f"workload{dot}{rest}"
    return key.lower() if head.lower() in _HEADS else key


def plain(value: Any) -> Any:
    """What Hydra makes of unquoted text."""
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if not isinstance(value, Typed):
        return value
    if _INTEGER.fullmatch(value) and len(value) < 100:
        return int(value)
    if _DECIMAL.fullmatch(value):
        return float(value)
    return {"true": True, "false": False, "null": None}.get(value.lower(), str(value))
