from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from runner.core.errors import UsageError
from runner.core.task import Declaration
from runner.workloads.user.base import SetUp, UserOperation, UserWorkload


@dataclass(frozen=True)
class Custom(UserWorkload):
    """The user's own function: it sets up, and returns what is to be timed."""

    function: str | None = None
    reference: str | None = None
    flops: float | str | None = None
    bytes: float | str | None = None
    tolerance: float | None = None
    args: dict[str, Any] = field(default_factory=dict)

    required_options = ("function",)
    set_ups = ("function", "reference", "flops", "bytes")

    def declaration(self) -> Declaration:
        """Functions do the same work if they share a reference. Without one, the function itself makes the inputs."""
        if self.reference:
            return self.declared_with(["function", "flops", "bytes"], ("reference",), "reference")
        return self.declared_with(["flops", "bytes"], self.set_ups, None)

    def candidate_operation(self, set_up: SetUp, wide: bool) -> UserOperation:
        flops, size_bytes = set_up.cost(self.flops), set_up.cost(self.bytes)
        operation = _made_by(str(self.function), set_up, eager=False)
        operation.flops, operation.bytes = flops, size_bytes
        return operation

    def reference_operation(self, set_up: SetUp, wide: bool) -> UserOperation:
        return _made_by(str(self.reference), set_up, eager=True)


def _made_by(target: str, set_up: SetUp, eager: bool) -> UserOperation:
    if not callable(step := set_up.call(target)):
        raise UsageError(
            f"{target} must return what is to be timed, such as `lambda: x @ x`, not {type(step).__name__}."
        )
    return set_up.operation(step, eager)
