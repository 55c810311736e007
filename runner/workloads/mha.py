"""`workload=mha` measures a whole multi-head attention layer, including its four projections."""

from __future__ import annotations

import math
from dataclasses import dataclass

from runner.core.errors import UsageError
from runner.workloads.computation import Array, Ops, Shapes, Workload


@dataclass(frozen=True)
class Attention(Workload):
    """Projects the query, key and value, attends, and projects the result. The size is the embedding's width."""

    heads: int = 8
    seq: int = 32
    batch: int = 32

    rowwise = ("x", "value")

    def validate(self, n: int) -> None:
        self.require_at_least(1, "heads", "seq", "batch")
        if n % self.heads:
            below = n - n % self.heads
            nearest = " or ".join(f"size={size}" for size in (below, below + self.heads) if size)
            raise UsageError(f"needs a size divisible by workload.heads={self.heads}, got size={n}. Try {nearest}.")

    def shapes(self, n: int) -> Shapes:
        tokens = (self.batch, self.seq, n)
        projections = {f"{kind}_{use}": shape for use in "qkvo" for kind, shape in (("w", (n, n)), ("b", (n,)))}
        return {"x": tokens, "value": tokens, **projections}

    def flops(self, n: int) -> int:
        return 8 * self.batch * self.seq * n * n + 4 * self.batch * self.seq**2 * n

    def backward_flops(self, n: int) -> int:
        return 16 * self.batch * self.seq * n * n + 10 * self.batch * self.seq**2 * n

    def step(self, ops: Ops, x: Array, value: Array, *projections: Array) -> Array:
        w_q, b_q, w_k, b_k, w_v, b_v, w_o, b_o = projections
        q, k, v = ops.linear(x, w_q, b_q), ops.linear(x, w_k, b_k), ops.linear(value, w_v, b_v)
        return ops.linear(ops.attention(q, k, v, self.heads), w_o, b_o)

    def _input_scale(self, name: str, n: int) -> float:
        # Projections of unit variance keep the softmax neither flat nor saturated, and small biases keep the attention
        # a large part of the output. Both make a mistake in the attention show in the check.
        return {"w_": 3 / math.sqrt(n), "b_": 0.1}.get(name[:2], 1)

    def depth(self, n: int) -> int:
        return 3 * n + self.seq

    def roundings(self) -> float:
        return 12

    def launches(self) -> int:
        return 13  # Five calls compute, and eight reshape.

    def temporaries(self, n: int) -> int:
        return self.batch * self.seq * (5 * n + 2 * self.heads * self.seq)
