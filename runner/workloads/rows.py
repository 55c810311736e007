"""Defines the base class of the workloads that treat each row of a matrix by itself, such as `softmax`."""

from __future__ import annotations

from dataclasses import dataclass

from runner.workloads.computation import Workload


@dataclass(frozen=True)
class OnRows(Workload):
    """Describes a workload whose output is `rows` rows of n elements, and whose speed is limited by memory."""

    rows: int = 256

    headline = "gbps"

    def validate(self, n: int) -> None:
        self.require_at_least(1, "rows")

    def output_shape(self, n: int) -> tuple[int, int]:
        return (self.rows, n)

    def depth(self, n: int) -> int:
        return n

    def has_matmul(self, n: int) -> bool:
        return False
