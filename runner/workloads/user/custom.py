"""`workload=custom` measures any function of the user's. The harness cannot see its inputs, so it can check little."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from runner.core.errors import UsageError
from runner.core.task import Declaration
from runner.workloads.base import option
from runner.workloads.user.base import SetUp, UserOperation, UserWorkload


@dataclass(frozen=True)
class Custom(UserWorkload):
    """Calls the user's `function` once to set up, untimed, and times the callable that it returns."""

    function: str | None = None
    reference: str | None = None
    flops: float | str | None = None
    bytes: float | str | None = None
    tolerance: float | None = None
    args: dict[str, Any] = field(default_factory=dict)
    items: float | str | None = option(None, added=True)
    unit: str = option("items", added=True)

    required_options = ("function",)
    set_up_options = ("function", "reference", "flops", "bytes")

    def declaration(self) -> Declaration:
        """Declares that functions with the same reference do the same work.

        Without a reference, the function itself defines the work, since it makes its own inputs.
        """
        if self.reference:
            return self.declared_with(["function", "flops", "bytes"], ("reference",), "reference")
        return self.declared_with(["flops", "bytes"], self.set_up_options, None)

    def candidate_operation(self, set_up: SetUp, float64: bool) -> UserOperation:
        flops, size_bytes = set_up.cost(self.flops), set_up.cost(self.bytes)
        operation = _operation_from(str(self.function), set_up, eager=False)
        operation.flops, operation.bytes = flops, size_bytes
        return operation

    def reference_operation(self, set_up: SetUp, float64: bool) -> UserOperation:
        return _operation_from(str(self.reference), set_up, eager=True)


def _operation_from(target: str, set_up: SetUp, eager: bool) -> UserOperation:
    if not callable(step := set_up.call(target)):
        returned = type(step).__name__
        raise UsageError(f"{target} must return what is to be timed, such as `lambda: x @ x`, not {returned}.")
    return set_up.operation(step, eager)
