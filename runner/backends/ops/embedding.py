"""Implements `ops.embedding`."""

from __future__ import annotations

from runner.backends.ops import Array, Ops


def embedding(ops: Ops, indices: Array, table: Array) -> Array:
    """Returns the table's row for each index."""
    return ops._embedding(indices, table)


def on_torch(ops: Ops, indices: Array, table: Array) -> Array:
    return ops.library.nn.functional.embedding(indices, table)


on_paddle = on_torch


def on_jax(ops: Ops, indices: Array, table: Array) -> Array:
    return ops.library.numpy.take(table, indices, axis=0)


def on_others(ops: Ops, indices: Array, table: Array) -> Array:
    return table[indices]
