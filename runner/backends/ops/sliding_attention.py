"""Implements `ops.sliding_attention`. Each framework's attention gets the window as a mask, as in transformers."""

from __future__ import annotations

import math

import numpy as np

from runner.backends.ops import Array, Ops


def sliding_attention(ops: Ops, query: Array, key: Array, value: Array, window: int) -> Array:
    """Computes causal attention in which a query sees only `window` keys: its own, and those just before it.

    The arrays are batch × sequence × heads × width. The last query's own key is the last key.
    """
    queries, keys = query.shape[1], key.shape[1]
    return ops._sliding_attention(query, key, value, keys - queries - window + 1, keys - queries)


# In these functions, query i sees the keys from i + first to i + last.


def on_torch(ops: Ops, query: Array, key: Array, value: Array, first: int, last: int) -> Array:
    pairs = query.new_ones(query.shape[1], key.shape[1], dtype=ops.library.bool)
    return ops._attention(query, key, value, False, pairs.tril_(last).triu_(first))


def on_paddle(ops: Ops, query: Array, key: Array, value: Array, first: int, last: int) -> Array:
    hidden = ops.library.full([1, 1, query.shape[1], key.shape[1]], -math.inf, query.dtype)
    return ops._attention(query, key, value, False, hidden.tril(first - 1) + hidden.triu(last + 1))


def on_tinygrad(ops: Ops, query: Array, key: Array, value: Array, first: int, last: int) -> Array:
    pairs = query.const_like(True, ops.library.dtypes.bool)[0, :, 0, :1].expand(query.shape[1], key.shape[1])
    return ops._attention(query, key, value, False, pairs.tril(last).triu(first))


def on_jax(ops: Ops, query: Array, key: Array, value: Array, first: int, last: int) -> Array:
    jnp = ops.library.numpy
    mask = jnp.triu(jnp.tri(query.shape[1], key.shape[1], last, dtype=bool), first)
    return ops._attention(query, key, value, False, mask[None, None])


def on_numpy(ops: Ops, query: Array, key: Array, value: Array, first: int, last: int) -> Array:
    mask = np.triu(np.tri(query.shape[1], key.shape[1], last, dtype=bool), first)
    return ops._attention(query, key, value, False, mask)
