"""What the workloads that run the user's own code share."""

from __future__ import annotations

import inspect
import math
import os
import random
import sys
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from runner.backends.base import Array, Backend, Step
from runner.backends.catalog import other_frameworks
from runner.core.dtypes import FLOATS
from runner.core.errors import Skip, UsageError
from runner.core.loading import file_of
from runner.core.nesting import leaves
from runner.core.operation import Operation
from runner.core.task import Declaration, Task
from runner.workloads.base import BaseWorkload, Context
from runner.workloads.passes import Passes
from runner.workloads.user.inputs import Inputs
from runner.workloads.user.signatures import GIVEN, check_arguments, definition, taken_by

OWN_RUN = "its own eager run in float64"  # the check of code that has no reference, but can be widened


@dataclass
class UserOperation(Operation):
    inputs: Inputs | None = None  # None where the user's code keeps them to itself
    seed: Callable[[], None] = lambda: None  # puts the random generators where they were before the first call
    held_bytes: int = 0  # of what it reads beside its inputs
    passes: Passes | None = None


class SetUp:
    """Calls the user's functions in a worker, each seeded and with those of the known values that it names."""

    def __init__(self, task: Task, backend: Backend, context: Context, args: dict[str, Any]) -> None:
        self.task, self.backend, self.code, self.args = task, backend, context.code, args
        self.known = {"size": task.size, "device": backend.device, "dtype": backend.dtype, **args}

    def seed(self, offset: int = 0) -> None:
        for seed in (random.seed, np.random.seed, self.backend.seed):
            seed((self.task.seed + offset) % 2**32)

    def call(self, target: str, offset: int = 0) -> Any:
        function = self.code.load(target)
        self.seed(offset)
        try:
            return function(**named(function, self.known))
        except (TypeError, AttributeError) as error:
            if others := sorted(other_frameworks(self.backend.name) & sys.modules.keys()):
                error.args = (
                    f"is framework={others[0]} meant? It got {self.backend.name}'s device and dtype: {error}",
                )
            raise

    def cost(self, given: float | str | None) -> float | None:
        value = float(self.call(given)) if isinstance(given, str) else given
        if value is not None and not (math.isfinite(value) and value >= 0):
            raise UsageError(f"{given} must return a number of at least 0, not {value}.")
        return int(value) if value is not None and value == int(value) else value

    def operation(self, step: Step, eager: bool, inputs: Inputs | None = None, module: Any = None) -> UserOperation:
        backend, compiled = self.backend, self.task.mode == "compiled" and not eager
        backend.settle()
        if inputs and self.task.passes != "forward":
            return self._with_gradients(step, compiled, inputs, module)
        step = backend.compiled(step) if compiled else backend.eager(step)
        if inputs is None:
            return UserOperation(step, backend.wait)
        self.seed()
        prepare = inputs.restore if inputs.writable else None
        operation = UserOperation(step, backend.wait, prepare=prepare, inputs=inputs, seed=self.seed)

        def bind() -> None:
            operation.run = partial(step, *inputs.args, **inputs.kwargs)

        bind()
        inputs.on_replaced = bind
        return operation

    def _with_gradients(self, step: Step, compiled: bool, inputs: Inputs, module: Any) -> UserOperation:
        backend = self.backend

        def call(step: Step, arrays: list[Array]) -> list[Array]:
            args, kwargs = inputs.arguments(arrays)
            outputs = list(filter(backend.is_array, leaves(step(*args, **kwargs))))
            if any("complex" in backend.live.dtype(each) for each in outputs):
                raise Skip(
                    "a complex output would be left out of the backward pass. Return its real and imaginary parts."
                )
            return [each for each in outputs if backend.live.dtype(each) in FLOATS]

        passes = Passes(backend, step, call, inputs.arrays, compiled, UserWorkload.renews_forward, module)
        self.seed()
        return UserOperation(
            passes.run, backend.wait, prepare=passes.prepare, inputs=inputs, seed=self.seed, passes=passes
        )


def named(function: Callable[..., Any], known: dict[str, Any], after: int = 0) -> dict[str, Any]:
    """Those of the values that it has a parameter for, beyond its first few."""
    parameters = list(inspect.signature(function).parameters.values())
    positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    takes_all, taken = (
        any(each.kind is each.VAR_KEYWORD for each in parameters),
        {each.name for each in positional[:after]},
    )
    names = {each.name for each in parameters}
    return {name: value for name, value in known.items() if (takes_all or name in names) and name not in taken}


@dataclass(frozen=True)
class UserWorkload(BaseWorkload):
    if TYPE_CHECKING:  # options of each, in its own order
        reference: str | None = None
        tolerance: float | None = None
        args: dict[str, Any] = field(default_factory=dict)

    renews_forward = True  # a backward of their own may use up what its forward saved
    counts_flops: ClassVar[bool] = False  # they are the framework's count of the reference
    required_options: ClassVar[tuple[str, ...]] = ()
    set_ups: ClassVar[tuple[str, ...]]  # the options whose functions are given their arguments by name
    steps: ClassVar[tuple[str, ...]] = ()  # and those that are given the inputs first

    @classmethod
    def is_complete(cls, options: dict[str, Any]) -> bool:
        return all(map(options.get, cls.required_options))

    @abstractmethod
    def candidate_operation(self, set_up: SetUp, wide: bool) -> UserOperation:
        """What is timed. With `wide` it is in float64, to judge another by, and eager."""

    @abstractmethod
    def reference_operation(self, set_up: SetUp, wide: bool) -> UserOperation:
        """What that is checked against, in another process."""

    def operation(self, task: Task, backend: Backend, context: Context) -> UserOperation:
        return self.candidate_operation(SetUp(task, backend, context, self.args), wide=False)

    def declared_with(self, settings: list[str], defining: tuple[str, ...], check: str | None) -> Declaration:
        """An argument is a setting unless one of the `defining` functions takes it, or may."""
        found = [definition(option, target) for option, target in self.targets().items() if option in defining]
        taken = {name for each in found for name in (taken_by(each, self.args) if each else self.args)}
        settings = [*settings, "tolerance", *(f"args.{name}" for name in self.args if name not in taken)]
        subjects = [name for name in ("function", "module", "flops", "bytes", "tolerance") if hasattr(self, name)]
        return replace(BaseWorkload.declaration(self), settings=settings, subjects=subjects, check=check)

    def validate(self, n: int) -> None:
        for option in (each for each in self.required_options if getattr(self, each) is None):
            raise UsageError(f"needs workload.{option}=FILE.py:NAME.")
        if clash := [name for name in self.args if name in GIVEN]:
            raise UsageError(f"passes {clash[0]} itself. Set {clash[0]}=, not workload.args.{clash[0]}=.")
        for option in ("flops", "bytes", "tolerance"):
            if isinstance(value := getattr(self, option, None), int | float) and value < 0:
                raise UsageError(f"needs workload.{option} to be at least 0, got {value}.")
        found = {option: definition(option, target) for option, target in self.targets().items()}
        known = {option: each for option, each in found.items() if each}
        if known and len(known) == len(found):
            check_arguments(
                [each for option, each in known.items() if option in self.set_ups], self.args, [*known.values()]
            )

    def resolved(self, n: int) -> UserWorkload:
        """Paths are made relative where they can be, so that the id does not depend on the folder."""
        files = {option: (file, target) for option, target in self.targets().items() if (file := file_of(target))}
        changes: dict[str, Any] = {key: relative(file) + target[len(file) :] for key, (file, target) in files.items()}
        return replace(self, **changes)

    def files(self) -> list[str]:
        return [file for target in self.targets().values() if (file := file_of(target))]

    def has_matmul(self, n: int) -> bool:
        return True  # it may have

    def targets(self) -> dict[str, str]:
        values = {option: getattr(self, option) for option in (*self.steps, *self.set_ups)}
        return {option: value for option, value in values.items() if isinstance(value, str)}


def relative(file: str) -> str:
    path = Path(os.path.abspath(file := os.path.expanduser(file)))
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else os.path.normpath(file)
