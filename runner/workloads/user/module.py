from __future__ import annotations

import glob
import inspect
import os
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from runner.core.dtypes import FLOATS
from runner.core.errors import Skip, UsageError, suggest
from runner.core.nesting import mapped
from runner.core.task import Declaration, Task
from runner.workloads.base import BaseWorkload
from runner.workloads.user.base import OWN_RUN, SetUp, UserOperation, UserWorkload, named, relative
from runner.workloads.user.inputs import Inputs
from runner.workloads.user.signatures import constants_of, definition


@dataclass(frozen=True)
class Module(UserWorkload):
    """The user's module, or a KernelBench problem or its solution."""

    module: str | None = None
    inputs: str | None = None
    reference: str | None = None
    problem: str | None = None
    solution: str | None = None
    tolerance: float | None = None
    args: dict[str, Any] = field(default_factory=dict)

    counts_flops = True
    known_passes = ("forward", "backward", "both", "train")
    set_ups = ("module", "inputs")
    steps = ("reference",)

    @classmethod
    def is_complete(cls, options: dict[str, Any]) -> bool:
        return bool(options.get("module") or options.get("problem"))

    def declaration(self) -> Declaration:
        check = "Model" if self.solution else "reference" if self.reference else OWN_RUN
        if self.problem:
            return replace(
                BaseWorkload.declaration(self), settings=["solution", "tolerance"], subjects=["tolerance"], check=check
            )
        if self.reference:
            return self.declared_with(["module"], ("inputs", "reference"), check)
        return self.declared_with([], self.set_ups, check)

    def expanded_points(self, n: int) -> list[tuple[BaseWorkload, int]]:
        """A problem has its own sizes, so the task's is 1."""
        if self.problem is None:
            return [(self, n)]
        pattern = os.path.expanduser(self.problem)
        files = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        if not files or (self.solution and len(files) > 1):
            remedy = "A solution is for one." if files else "It is relative to where you are."
            raise UsageError(f"finds {len(files) or 'no'} files for workload.problem={self.problem}. {remedy}")
        return [(replace(self, problem=file), 1) for file in files]

    def validate(self, n: int) -> None:
        own = self.module or self.inputs or self.reference
        if own if self.problem else self.solution or not (self.module and self.inputs):
            raise UsageError(
                "needs workload.module and workload.inputs, or else workload.problem and optionally workload.solution."
            )
        if self.problem is None:
            return super().validate(n)
        for name in ("Model", "get_inputs", "get_init_inputs"):
            definition("problem", f"{self.problem}:{name}")
        known = constants_of("problem", self.problem)
        if self.solution:
            definition("solution", f"{self.solution}:ModelNew")
            known |= constants_of("solution", self.solution)
        for name in (name for name in self.args if name not in known):
            raise UsageError(f"finds no constant for workload.args.{name} in {self.problem}. {suggest(name, known)}")
        return None

    def require_support(self, task: Task) -> None:
        if task.dtype not in FLOATS:
            raise Skip(f"a module cannot be moved to {task.dtype}. Use a wider dtype, or workload=kernel.")

    def resolved(self, n: int) -> UserWorkload:
        files: dict[str, Any] = {key: relative(file) for key in ("problem", "solution") if (file := getattr(self, key))}
        return replace(super().resolved(n), **files)

    def files(self) -> list[str]:
        return [*super().files(), *filter(None, [self.problem, self.solution])]

    def candidate_operation(self, set_up: SetUp, wide: bool) -> UserOperation:
        return self._forward(set_up, self._built(set_up, self.solution), wide, eager=wide)

    def reference_operation(self, set_up: SetUp, wide: bool) -> UserOperation:
        if not self.reference:
            return self._forward(set_up, self._built(set_up, None), wide, eager=True)
        reference = set_up.code.load(self.reference)
        parameters = inspect.signature(reference).parameters.values()
        if all(
            each.name in set_up.known or each.default is not each.empty or each.kind is each.VAR_KEYWORD
            for each in parameters
        ):
            return self._forward(set_up, set_up.call(self.reference), wide, eager=True)
        if set_up.task.passes == "train":
            raise Skip("a function has no parameters to train. Use a reference that makes a module, or none.")
        inputs = self._inputs(set_up, wide)  # it does not make a module, but is a function of the inputs
        return set_up.operation(partial(reference, **named(reference, self.args, len(inputs.args))), True, inputs)

    def _built(self, set_up: SetUp, solution: str | None) -> Any:
        if self.problem is None:
            return set_up.call(str(self.module))
        if set_up.backend.name != "torch":
            raise Skip("a KernelBench problem is written for torch. Use framework=torch.")
        make_arguments = self._of_problem(set_up, "get_init_inputs")
        make = set_up.code.load(f"{solution}:ModelNew", self.args) if solution else self._of_problem(set_up, "Model")
        set_up.seed()
        arguments = make_arguments()
        set_up.seed()  # so that the weights of Model and ModelNew agree
        return make(*arguments)

    def _forward(self, set_up: SetUp, module: Any, wide: bool, eager: bool) -> UserOperation:
        training = self.problem is not None or set_up.task.passes == "train"
        held_bytes = set_up.backend.place_module(module, training, wide)
        operation = set_up.operation(module, eager, self._inputs(set_up, wide), module)
        operation.held_bytes = held_bytes
        return operation

    def _inputs(self, set_up: SetUp, wide: bool) -> Inputs:
        backend = set_up.backend

        def make(offset: int) -> Any:
            if self.problem is None:
                made = set_up.call(str(self.inputs), offset)
            else:
                get_inputs = self._of_problem(set_up, "get_inputs")
                set_up.seed(offset)
                made = get_inputs()
            return mapped(made, lambda each: backend.place_array(each) if backend.is_array(each) else each)

        return Inputs(make, backend, (), wide)

    def _of_problem(self, set_up: SetUp, name: str) -> Any:
        return set_up.code.load(f"{self.problem}:{name}", self.args)
