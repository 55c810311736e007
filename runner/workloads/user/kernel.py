from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from runner.core.dtypes import FLOATS
from runner.core.errors import Skip, UsageError
from runner.core.task import Declaration, Task
from runner.workloads.passes import cost
from runner.workloads.user.base import SetUp, UserOperation, UserWorkload, named
from runner.workloads.user.inputs import Inputs


@dataclass(frozen=True)
class Kernel(UserWorkload):
    """The user's function of inputs that the harness owns."""

    inputs: str | None = None
    function: str | None = None
    reference: str | None = None
    flops: float | str | None = None
    tolerance: float | None = None
    mutates: list[int] | int = field(default_factory=list)
    args: dict[str, Any] = field(default_factory=dict)

    known_passes = ("forward", "backward", "both")
    required_options = ("inputs", "function")
    set_ups = ("inputs", "flops")
    steps = ("function", "reference")

    def declaration(self) -> Declaration:
        settings = ["function", "flops", "mutates"]
        return self.declared_with(settings, ("inputs", "reference"), "reference" if self.reference else None)

    def validate(self, n: int) -> None:
        super().validate(n)
        if any(position < 0 for position in self._positions):
            raise UsageError(f"counts the positions in workload.mutates from 0, got {self.mutates}.")

    def resolved(self, n: int) -> UserWorkload:
        return replace(super().resolved(n), mutates=self._positions)  # type: ignore[call-arg]

    def require_support(self, task: Task) -> None:
        super().require_support(task)
        if self._positions and task.passes != "forward":
            raise Skip("an input that is written has no gradient. Drop workload.mutates, or use passes=forward.")
        if task.dtype not in FLOATS and task.passes != "forward":
            raise Skip(f"{task.dtype} has no gradients. Use a wider dtype, or passes=forward.")

    def must_wait_each(self) -> bool:
        return bool(self._positions)

    def candidate_operation(self, set_up: SetUp, wide: bool) -> UserOperation:
        flops = set_up.cost(self.flops)
        operation = self._calling(str(self.function), set_up, wide, eager=wide)
        operation.flops = flops and cost(set_up.task.passes, flops, 2 * flops)
        return operation

    def reference_operation(self, set_up: SetUp, wide: bool) -> UserOperation:
        return self._calling(str(self.reference), set_up, wide, eager=True)

    def _calling(self, target: str, set_up: SetUp, wide: bool, eager: bool) -> UserOperation:
        inputs = Inputs(partial(set_up.call, str(self.inputs)), set_up.backend, self._positions, wide)
        if not callable(function := set_up.code.load(target)):
            raise UsageError(f"{target} is a {type(function).__name__}, which cannot be called.")
        try:
            extra = named(function, self.args, after=len(inputs.args))
        except ValueError:  # a library's own function may not say what it takes: it gets what `inputs` does not
            taken = named(set_up.code.load(str(self.inputs)), self.args)
            extra = {name: value for name, value in self.args.items() if name not in taken}
        extra = {name: value for name, value in extra.items() if name not in inputs.kwargs}
        return set_up.operation(partial(function, **extra) if extra else function, eager, inputs)

    @property
    def _positions(self) -> list[int]:
        return sorted({self.mutates} if isinstance(self.mutates, int) else {*self.mutates})
