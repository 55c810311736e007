"""`workload=kernel` measures a user's function on inputs that the harness holds, which lets it be checked closely."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from runner.core.dtypes import FLOATS
from runner.core.errors import Skip, UsageError
from runner.core.task import Declaration, Task
from runner.workloads.base import option
from runner.workloads.passes import cost
from runner.workloads.user.base import SetUp, UserOperation, UserWorkload, accepted_arguments


@dataclass(frozen=True)
class Kernel(UserWorkload):
    """Times `function` on the arguments that `inputs` makes, and checks it against `reference` if there is one."""

    inputs: str | None = None
    function: str | None = None
    reference: str | None = None
    flops: float | str | None = None
    tolerance: float | None = None
    mutates: list[int] | int = field(default_factory=list)
    args: dict[str, Any] = field(default_factory=dict)
    items: float | str | None = option(None, added=True)
    unit: str = option("items", added=True)

    known_passes = ("forward", "backward", "both")
    required_options = ("inputs", "function")
    set_up_options = ("inputs", "flops")
    step_options = ("function", "reference")

    @property
    def needs_count(self) -> bool:
        return self.flops is None

    def declaration(self) -> Declaration:
        settings = ["function", "flops", "mutates"]
        return self.declared_with(settings, defining=("inputs", "reference"), check=self.reference and "reference")

    def validate(self, n: int) -> None:
        super().validate(n)
        if any(position < 0 for position in self._mutated_positions):
            raise UsageError(f"counts the positions in workload.mutates from 0, got {self.mutates}.")

    def resolved(self, n: int) -> UserWorkload:
        return replace(super().resolved(n), mutates=self._mutated_positions)  # type: ignore[call-arg]

    def require_support(self, task: Task) -> None:
        super().require_support(task)
        if self._mutated_positions and task.passes != "forward":
            raise Skip("an input that is written has no gradient. Drop workload.mutates, or use passes=forward.")
        if task.dtype not in FLOATS and task.passes != "forward":
            raise Skip(f"{task.dtype} has no gradients. Use a wider dtype, or passes=forward.")

    def must_wait_each(self) -> bool:
        return bool(self._mutated_positions)

    def candidate_operation(self, set_up: SetUp, float64: bool) -> UserOperation:
        flops = set_up.cost(self.flops)
        operation = self._operation_for(str(self.function), set_up, float64, eager=float64)
        # A backward pass is taken to cost twice its forward pass.
        operation.flops = None if flops is None else cost(set_up.task.passes, flops, 2 * flops)
        return operation

    def reference_operation(self, set_up: SetUp, float64: bool) -> UserOperation:
        return self._operation_for(str(self.reference), set_up, float64, eager=True)

    def _operation_for(self, target: str, set_up: SetUp, float64: bool, eager: bool) -> UserOperation:
        """Makes the inputs, and returns an operation that calls the target on them and on the args that it accepts."""
        inputs = set_up.inputs(partial(set_up.call, str(self.inputs)), self._mutated_positions, float64)
        if not callable(function := set_up.code.load(target)):
            raise UsageError(f"{target} is a {type(function).__name__}, which cannot be called.")
        try:
            extra = accepted_arguments(function, self.args, positional=len(inputs.args))
        except ValueError:  # A library's function may have no signature. It gets the args that `inputs` does not take.
            taken = accepted_arguments(set_up.code.load(str(self.inputs)), self.args)
            extra = {name: value for name, value in self.args.items() if name not in taken}
        extra = {name: value for name, value in extra.items() if name not in inputs.kwargs}
        return set_up.operation(partial(function, **extra) if extra else function, eager, inputs)

    @property
    def _mutated_positions(self) -> list[int]:
        return sorted({self.mutates} if isinstance(self.mutates, int) else {*self.mutates})
