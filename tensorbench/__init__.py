"""Benchmarks that can be trusted. These names are the whole Python interface; docs/python.md describes them."""

from __future__ import annotations

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runner.api.live.bench import Bench, ab, measure
    from runner.api.results import Comparison, Result, Results, load
    from runner.api.sweep_call import sweep
    from runner.core.errors import Skip, StorageError, UsageError
    from runner.workloads.base import option
    from runner.workloads.computation import Array, Integers, Ops, Shapes, Workload

__all__ = [
    "Array",
    "Bench",
    "Comparison",
    "Integers",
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
    "api.sweep_call": ["sweep"],
    "api.live.bench": ["Bench", "ab", "measure"],
    "api.results": ["Comparison", "Result", "Results", "load"],
    "core.errors": ["Skip", "StorageError", "UsageError"],
    "workloads.base": ["option"],
    "workloads.computation": ["Array", "Integers", "Ops", "Shapes", "Workload"],
}


def _refuse_clash() -> None:
    found = importlib.util.find_spec("runner")
    ours = os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(__file__))), "runner", "__init__.py")
    if found and found.origin and os.path.realpath(found.origin) != ours:
        raise ImportError(
            f"{found.origin} hides tensorbench's own package `runner`. Rename it, or work in another folder."
        )


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # so that a misspelt name is an error there too

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                _refuse_clash()
                globals()[name] = getattr(importlib.import_module(f"runner.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'tensorbench' has no attribute {name!r}")
