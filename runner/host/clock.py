"""Provides a private copy of the `time` module, for code that measures in a process where the user's code runs too.

Tests often freeze or replace the clocks, with freezegun or a monkeypatch. That changes the functions of the module
which everyone imports, and even the references that other modules hold to them. It does not change this copy's.
"""

from __future__ import annotations

import importlib.util
from importlib.machinery import BuiltinImporter, ModuleSpec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import time as real_time
else:
    real_time = importlib.util.module_from_spec(ModuleSpec("time", BuiltinImporter))
    BuiltinImporter.exec_module(real_time)

__all__ = ["is_running", "real_time"]

_READS = 10**6  # even the coarsest clock ticks within this many reads


def is_running() -> bool:
    """Says whether the clock advances. A library such as libfaketime can stop it for the whole process."""
    first = real_time.perf_counter()
    return any(real_time.perf_counter() != first for _ in range(_READS))
