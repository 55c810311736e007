"""`workload=mm_pw` measures a skinny matmul followed by pointwise adds, which shows whether a framework fuses them."""

from __future__ import annotations

from dataclasses import dataclass

from runner.core.inputs import Values, identity
from runner.core.task import Task
from runner.workloads.base import option
from runner.workloads.computation import Array, Shapes, Workload


@dataclass(frozen=True)
class MatmulPointwise(Workload):
    """Multiplies a `rows`×n matrix by an n×n matrix, and then adds a row to the result `adds` times."""

    rows: int = 64
    adds: int = 5
    chain: bool = option(False, setting=True)

    rowwise = ("x",)

    def validate(self, n: int) -> None:
        self.require_at_least(1, "rows")
        self.require_at_least(0, "adds")

    def shapes(self, n: int) -> Shapes:
        return {"x": (self.rows, n), "weight": (n, n), "bias": (1, n)}

    def flops(self, n: int) -> int:
        return 2 * self.rows * n * n + self.adds * self.rows * n

    def backward_flops(self, n: int) -> int:
        return 4 * self.rows * n * n + self.adds * self.rows * n

    def step(self, x: Array, weight: Array, bias: Array) -> Array:
        y = x @ weight
        for _ in range(self.adds):
            y = y + bias
        return y

    def values(self, name: str, task: Task) -> Values:
        """Makes a chain's weight the identity matrix, so that repeated products cannot overflow."""
        return identity(task.size, task.dtype) if self.chain and name == "weight" else super().values(name, task)

    def depth(self, n: int) -> int:
        return n

    def launches(self) -> int:
        return 1 + self.adds

    def roundings(self) -> float:
        return 3 + self.adds / 2

    def temporaries(self, n: int) -> int:
        return 2 * self.rows * n
