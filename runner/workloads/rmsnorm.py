"""`workload=rmsnorm` measures RMS normalisation, as in a transformer layer."""

from __future__ import annotations

from dataclasses import dataclass

from runner.workloads.computation import Array, Ops, Shapes
from runner.workloads.rows import OnRows


@dataclass(frozen=True)
class RmsNorm(OnRows):
    """Divides each row by its root mean square, and multiplies it by a weight."""

    rowwise = ("x",)

    def shapes(self, n: int) -> Shapes:
        return {"x": (self.rows, n), "weight": (n,)}

    def flops(self, n: int) -> int:
        return 4 * self.rows * n

    def step(self, ops: Ops, x: Array, weight: Array) -> Array:
        return ops.rmsnorm(x, weight)
