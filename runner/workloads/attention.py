from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from runner.backends.numpy import NumpyOps
from runner.core.errors import UsageError
from runner.core.inputs import Values, random_values
from runner.core.task import Task
from runner.workloads.base import option
from runner.workloads.computation import Array, Ops, Shapes, Workload

SCORES = 2**22  # that the check holds at once


@dataclass(frozen=True)
class Attention(Workload):
    """Scaled dot-product attention with no projections, the size being the queries."""

    batch: int = 1
    heads: int = 8
    kv_heads: int | None = None
    head_dim: int = 64
    kv_len: int | None = option(None, sized=True)
    causal: bool = False

    rowwise = ("query",)

    def validate(self, n: int) -> None:
        self.require_at_least(1, "batch", "heads", "kv_heads", "head_dim", "kv_len")
        if self.heads % (self.kv_heads or 1):
            raise UsageError(f"needs workload.kv_heads={self.kv_heads} to divide workload.heads={self.heads}.")
        if self.causal and (self.kv_len or n) < n:
            raise UsageError(f"has size={n} queries, so workload.causal=true needs workload.kv_len of at least {n}.")

    def resolved(self, n: int) -> Attention:
        return replace(self, kv_heads=self.kv_heads or self.heads, kv_len=self.kv_len or n)

    def shapes(self, n: int) -> Shapes:
        cache = (self.batch, self.kv_len or n, self.kv_heads or self.heads, self.head_dim)
        return {"query": (self.batch, n, self.heads, self.head_dim), "key": cache, "value": cache}

    def flops(self, n: int) -> int:
        pairs = n * (self.kv_len or n) - self.causal * n * (n - 1) // 2
        return 4 * self.batch * self.heads * self.head_dim * pairs

    def backward_flops(self, n: int) -> int:
        return self.flops(n) * 5 // 2

    def step(self, ops: Ops, query: Array, key: Array, value: Array) -> Array:
        return ops.attention(query, key, value, causal=self.causal)

    def exact_step(self, rows: np.ndarray | None, *inputs: np.ndarray) -> np.ndarray:
        """A few queries at a time."""
        query, key, value = inputs
        keys, places = key.shape[1], np.arange(query.shape[1]) if rows is None else rows
        last_keys = places + (keys - 1 - places[-1])  # the last query is always among them
        each = max(1, SCORES // (self.batch * self.heads * keys))
        parts = (slice(start, start + each) for start in range(0, len(places), each))
        attend = NumpyOps().attention_up_to
        return np.concatenate(
            [attend(query[:, at], key, value, last_keys[at] if self.causal else None) for at in parts], 1
        )

    def sampled_axis(self) -> int:
        return 1

    def values(self, name: str, task: Task) -> Values:
        # Scores of unit variance keep the softmax neither flat nor saturated, so that a mistake shows in the output.
        return random_values(name, self.shapes(task.size)[name], task.dtype, task.seed, 3 if name == "query" else 1)

    def depth(self, n: int) -> int:
        return (self.kv_len or n) + self.head_dim

    def roundings(self) -> float:
        return 12

    def launches(self) -> int:
        return 5  # four only swap axes

    def temporaries(self, n: int) -> int:
        return self.batch * n * self.heads * self.head_dim
