from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from runner.core.inputs import Values, random_values
from runner.core.task import Task
from runner.workloads.base import option
from runner.workloads.computation import Array, Ops, Shapes, Workload


@dataclass(frozen=True)
class Pointwise(Workload):
    """Arithmetic on n elements: bound by launching when n is small, and by memory when it is large."""

    op: Literal["add", "add_square", "mul_add"] = "add"
    out: Literal["new", "reuse"] = option("new", setting=True)
    chain: bool = option(False, setting=True)

    size_unit = "elements"
    headline = "gbps"
    rowwise = ("a", "b", "c")

    def shapes(self, n: int) -> Shapes:
        return dict.fromkeys("abc" if self.op == "mul_add" else "ab", (n,))

    def output_shape(self, n: int) -> tuple[int, ...]:
        return (n,)

    def flops(self, n: int) -> int:
        return n if self.op == "add" else 2 * n

    def backward_flops(self, n: int) -> int:
        return 0 if self.op == "add" else 2 * n

    def moved_elements(self, n: int, backward: bool) -> int | None:
        # An add hands the gradient that it gets straight on, so its backward pass touches no array.
        return n * {"add": 0, "add_square": 3, "mul_add": 5}[self.op] if backward else None

    def step(self, a: Array, b: Array, c: Array = None) -> Array:
        if self.op == "add":
            return a + b
        if self.op == "mul_add":
            return a * b + c
        t = a + b
        return t * t

    def step_into(self, ops: Ops, out: Array, a: Array, b: Array, c: Array = None) -> Array:
        if self.op == "add":
            return ops.add(a, b, out)
        if self.op == "mul_add":
            return ops.add(ops.multiply(a, b, out), c, out)
        t = ops.add(a, b, out)
        return ops.multiply(t, t, out)

    def values(self, name: str, task: Task) -> Values:
        # A chain of squares stays finite only from within a quarter.
        return random_values(name, (task.size,), task.dtype, task.seed, scale=0.24 if self.chain else 1)

    def depth(self, n: int) -> int:
        return 1

    def launches(self) -> int:
        return 1 if self.op == "add" else 2

    def roundings(self) -> float:
        return self.launches()

    def temporaries(self, n: int) -> int:
        return n * (1 + self.chain + (self.op != "add" and self.out == "new"))
