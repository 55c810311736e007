"""`workload=embedding` measures looking up random rows in a table, as a language model does for its tokens."""

from __future__ import annotations

from dataclasses import dataclass

from runner.core.inputs import Integers
from runner.workloads.computation import Array, Ops, Shapes
from runner.workloads.rows import OnRows


@dataclass(frozen=True)
class Embedding(OnRows):
    """Reads `rows` rows of n elements from a table that has `vocab` rows."""

    vocab: int = 32000

    rowwise = ("indices",)

    def validate(self, n: int) -> None:
        self.require_at_least(1, "rows", "vocab")

    def shapes(self, n: int) -> Shapes:
        return {"indices": Integers((self.rows,), below=self.vocab), "table": (self.vocab, n)}

    def flops(self, n: int) -> int:
        return 0

    def moved_elements(self, n: int, backward: bool) -> int | None:
        return n * (self.rows + (self.vocab if backward else self.rows))  # The gradient is as large as the table.

    def step(self, ops: Ops, indices: Array, table: Array) -> Array:
        return ops.embedding(indices, table)

    def depth(self, n: int) -> int:
        return 1

    def roundings(self) -> float:
        return 0
