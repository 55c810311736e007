"""`workload=swiglu` measures SwiGLU, the activation of a transformer's gated feed-forward layer."""

from __future__ import annotations

from dataclasses import dataclass

from runner.workloads.computation import Array, Ops, Shapes
from runner.workloads.rows import OnRows


@dataclass(frozen=True)
class Swiglu(OnRows):
    """Computes `silu(a) * b` for each element."""

    rowwise = ("a", "b")

    def shapes(self, n: int) -> Shapes:
        return dict.fromkeys("ab", (self.rows, n))

    def flops(self, n: int) -> int:
        return 5 * self.rows * n

    def step(self, ops: Ops, a: Array, b: Array) -> Array:
        return ops.swiglu(a, b)

    def depth(self, n: int) -> int:
        return 1

    def temporaries(self, n: int) -> int:
        return 2 * self.rows * n
