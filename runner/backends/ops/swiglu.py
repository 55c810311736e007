"""Implements `ops.swiglu`."""

from __future__ import annotations

from runner.backends.ops import Array, Ops


def swiglu(ops: Ops, a: Array, b: Array) -> Array:
    """Returns `silu(a) * b`."""
    return ops._swiglu(a, b)


def on_paddle(ops: Ops, a: Array, b: Array) -> Array:
    return ops.library.nn.functional.swiglu(a, b)


def on_others(ops: Ops, a: Array, b: Array) -> Array:
    return ops.silu(a) * b
