"""`workload=mm` measures matrix multiplication, which at large sizes shows a device's peak FLOP rate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from runner.backends.base import Backend, Step
from runner.core.errors import Skip, UsageError
from runner.core.inputs import Values, identity
from runner.core.task import Task
from runner.workloads.base import option
from runner.workloads.computation import Array, Ops, Shapes, Workload


@dataclass(frozen=True)
class Matmul(Workload):
    """Multiplies an M×K matrix by a K×N matrix, where N is the size."""

    m: int | None = option(None, sized=True)
    k: int | None = option(None, sized=True)
    layout: Literal["nn", "nt"] = option("nn", setting=True)
    out: Literal["new", "reuse"] = option("new", setting=True)
    chain: bool = option(False, setting=True)
    matrices: int = option(1, added=True)

    rowwise = ("x",)

    def validate(self, n: int) -> None:
        super().validate(n)
        self.require_at_least(1, "m", "k", "matrices")
        if self.chain and self.depth(n) != n:
            raise UsageError(f"chains through a square matrix, got workload.k={self.k} and size={n}. Drop workload.k.")
        if self.chain and self.matrices > 1:
            raise UsageError("chains through one matrix. Drop workload.matrices or workload.chain.")

    def resolved(self, n: int) -> Matmul:
        return replace(self, m=self.m or n, k=self.k or n)

    def shapes(self, n: int) -> Shapes:
        k = self.depth(n)
        weight = (n, k) if self.layout == "nt" else (k, n)
        return {"x": self._stacked(self.m or n, k), "weight": self._stacked(*weight)}

    def output_shape(self, n: int) -> tuple[int, ...]:
        return self._stacked(self.m or n, n)

    def flops(self, n: int) -> int:
        return 2 * self.matrices * (self.m or n) * self.depth(n) * n

    def step(self, ops: Ops, x: Array, weight: Array) -> Array:
        return x @ weight if self.layout == "nn" else ops.matmul(x, weight, transposed=True)

    def step_into(self, ops: Ops, out: Array, x: Array, weight: Array) -> Array:
        return ops.matmul(x, weight, transposed=self.layout == "nt", out=out)

    def eight_bit_step(self, backend: Backend) -> Step:
        if self.matrices > 1:
            raise Skip(f"there is no batched {backend.task.dtype} matmul. Use workload.matrices=1.")
        return backend.eight_bit_matmul(transposed=self.layout == "nt")

    def sampled_axis(self) -> int:
        return 1 if self.matrices > 1 else 0

    def values(self, name: str, task: Task) -> Values:
        """Makes a chain's weight the identity matrix, so that its values neither grow nor shrink."""
        return identity(task.size, task.dtype) if self.chain and name == "weight" else super().values(name, task)

    def depth(self, n: int) -> int:
        return self.k or n

    def roundings(self) -> float:
        return 3  # A GPU may split the sum, and round each part.

    def _stacked(self, *shape: int) -> tuple[int, ...]:
        """Puts a batch axis in front of the shape if there are several matrices."""
        return shape if self.matrices == 1 else (self.matrices, *shape)
