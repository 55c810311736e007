"""`workload=pw` measures pointwise arithmetic. Launch overhead limits it at small sizes, and memory at large ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from runner.workloads.base import option
from runner.workloads.computation import Array, Ops, Shapes, Workload


@dataclass(frozen=True)
class Pointwise(Workload):
    """Computes `a + b`, `(a + b)²` or `a * b + c` on arrays of n elements."""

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
        # An add passes its output's gradient on unchanged, so its backward pass touches no array.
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

    def _input_scale(self, name: str, n: int) -> float:
        return 0.24 if self.chain else 1  # Repeating (a + b)² stays finite only if the inputs are below a quarter.

    def depth(self, n: int) -> int:
        return 1

    def launches(self) -> int:
        return 1 if self.op == "add" else 2

    def roundings(self) -> float:
        return self.launches()

    def temporaries(self, n: int) -> int:
        has_intermediate = self.op != "add" and self.out == "new"
        return n + (n if has_intermediate else 0) + (n if self.chain else 0)  # A chain also holds its last output.
