"""`workload=layernorm` measures layer normalisation, as in BERT or a vision transformer."""

from __future__ import annotations

from dataclasses import dataclass

from runner.workloads.computation import Array, Ops, Shapes
from runner.workloads.rows import OnRows


@dataclass(frozen=True)
class LayerNorm(OnRows):
    """Gives each row a mean of 0 and a variance of 1, multiplies it by a weight, and adds a bias."""

    rowwise = ("x",)

    def shapes(self, n: int) -> Shapes:
        return {"x": (self.rows, n), "weight": (n,), "bias": (n,)}

    def flops(self, n: int) -> int:
        return 7 * self.rows * n

    def step(self, ops: Ops, x: Array, weight: Array, bias: Array) -> Array:
        return ops.layernorm(x, weight, bias)

    def _input_scale(self, name: str, n: int) -> float:
        # A short row may hardly vary, and dividing by its deviation would then magnify rounding errors. With small
        # values, the epsilon that is added to the variance limits that.
        return 0.02 if name == "x" and n < 16 else 1
