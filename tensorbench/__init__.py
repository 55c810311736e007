"""Benchmarks that can be trusted. These names are the whole Python interface; docs/python.md describes them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runner.api.isolated import sweep
    from runner.api.live import Bench, ab, measure
    from runner.api.values import Comparison, Result, Results, load
    from runner.core.errors import Skip, StorageError, UsageError
    from runner.workloads.base import option
    from runner.workloads.computation import Array, Ops, Shapes, Workload

__all__ = [
    "Array",
    "Bench",
    "Comparison",
    "Ops",
    "Result",
    "Results",
    "Shapes",
    "Skip",
    "StorageError",
    "UsageError",
    "Workload",
    "ab",
    "load",
    "measure",
    "option",
    "sweep",
]

# Each is imported when it is first used: a worker under another interpreter needs `Skip`, and has only NumPy.
_HOMES = {
    "api.isolated": ["sweep"],
    "api.live": ["Bench", "ab", "measure"],
    "api.values": ["Comparison", "Result", "Results", "load"],
    "core.errors": ["Skip", "StorageError", "UsageError"],
    "workloads.base": ["option"],
    "workloads.computation": ["Array", "Ops", "Shapes", "Workload"],
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # so that a misspelt name is an error there too

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"runner.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'tensorbench' has no attribute {name!r}")
