"""`workload=softmax` measures a softmax over the rows of a matrix."""

from __future__ import annotations

from dataclasses import dataclass

from runner.workloads.computation import Array, Ops, Shapes
from runner.workloads.rows import OnRows


@dataclass(frozen=True)
class Softmax(OnRows):
    """Takes the softmax of each row."""

    rowwise = ("x",)

    def shapes(self, n: int) -> Shapes:
        return {"x": (self.rows, n)}

    def flops(self, n: int) -> int:
        return 5 * self.rows * n

    def backward_flops(self, n: int) -> int:
        return 4 * self.rows * n

    def step(self, ops: Ops, x: Array) -> Array:
        return ops.softmax(x)
