"""`workload=attention` measures scaled dot-product attention by itself, without the projections that `mha` has."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from runner.backends.numpy import NumpyOps
from runner.core.errors import UsageError
from runner.workloads.base import option
from runner.workloads.computation import Array, Ops, Shapes, Workload

MAX_SCORES = 2**22  # The reference holds at most about this many attention scores in memory at once.


@dataclass(frozen=True)
class Attention(Workload):
    """Computes attention for n queries. With n = 1 and a `kv_len`, that is one step of decoding against a cache."""

    batch: int = 1
    heads: int = 8
    kv_heads: int | None = None
    head_dim: int = 64
    kv_len: int | None = option(None, sized=True)
    causal: bool = False
    window: int | None = option(None, added=True)

    rowwise = ("query",)

    def validate(self, n: int) -> None:
        self.require_at_least(1, "batch", "heads", "kv_heads", "head_dim", "kv_len", "window")
        if self.heads % (self.kv_heads or 1):
            raise UsageError(f"needs workload.kv_heads={self.kv_heads} to divide workload.heads={self.heads}.")
        if self.causal and (self.kv_len or n) < n:
            raise UsageError(f"has size={n} queries, so workload.causal=true needs workload.kv_len of at least {n}.")
        if self.window and not self.causal:
            raise UsageError(f"applies workload.window={self.window} to a causal mask. Add workload.causal=true.")

    def resolved(self, n: int) -> Attention:
        """Leaves out the keys that no query sees, as a model's cache does, and then a window that hides no key."""
        kv_len = min(self.kv_len or n, self.window + n - 1) if self.window else self.kv_len or n
        window = self.window if self.window and self.window < kv_len else None
        return replace(self, kv_heads=self.kv_heads or self.heads, kv_len=kv_len, window=window)

    def shapes(self, n: int) -> Shapes:
        cache = (self.batch, self.kv_len or n, self.kv_heads or self.heads, self.head_dim)
        return {"query": (self.batch, n, self.heads, self.head_dim), "key": cache, "value": cache}

    def flops(self, n: int) -> int:
        keys = self.kv_len or n
        pairs = n * keys - (n * (n - 1) // 2 if self.causal else 0)
        if self.window:  # The last query loses this many keys, and each earlier query loses one fewer.
            lost = max(0, keys - self.window)
            pairs -= min(lost, n) * (2 * lost - min(lost, n) + 1) // 2
        return 4 * self.batch * self.heads * self.head_dim * pairs

    def backward_flops(self, n: int) -> int:
        return self.flops(n) * 5 // 2

    def step(self, ops: Ops, query: Array, key: Array, value: Array) -> Array:
        if self.window:
            return ops.sliding_attention(query, key, value, self.window)
        return ops.attention(query, key, value, causal=self.causal)

    def exact_step(self, rows: np.ndarray | None, *inputs: np.ndarray) -> np.ndarray:
        """Computes the reference a few queries at a time, so that the whole score matrix is never in memory."""
        query, key, value = inputs
        positions = np.arange(query.shape[1]) if rows is None else rows
        last_keys = positions + (key.shape[1] - 1 - positions[-1])  # The last query is always among the sampled rows.
        chunk = max(1, MAX_SCORES // (self.batch * self.heads * key.shape[1]))
        parts = (slice(start, start + chunk) for start in range(0, len(positions), chunk))
        ops, outputs = NumpyOps(), []
        for part in parts:
            distances = last_keys[part, None] - np.arange(key.shape[1])
            mask = (distances >= 0) & (distances < (self.window or key.shape[1])) if self.causal else None
            outputs.append(ops._attention(query[:, part], key, value, False, mask))
        return np.concatenate(outputs, 1)

    def sampled_axis(self) -> int:
        return 1

    def _input_scale(self, name: str, n: int) -> float:
        # Scores of unit variance keep the softmax neither flat nor saturated, so that a mistake shows in the output.
        return 3 if name == "query" else 1

    def depth(self, n: int) -> int:
        return (self.kv_len or n) + self.head_dim

    def roundings(self) -> float:
        return 12

    def launches(self) -> int:
        return 5  # Four of the calls only swap axes.

    def temporaries(self, n: int) -> int:
        mask = 2 * n * (self.kv_len or n) if self.window else 0
        return self.batch * n * self.heads * self.head_dim + mask
