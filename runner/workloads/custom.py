from __future__ import annotations

import functools
import inspect
import math
import os
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from runner.backends.base import Backend, leaves
from runner.core import checking
from runner.core.errors import Uncheckable, UsageError, WrongOutput
from runner.core.loading import file_of
from runner.core.operation import Operation
from runner.core.task import Declaration, Task
from runner.workloads.base import BaseWorkload, Context
from runner.workloads.signatures import GIVEN, check_arguments, definition, taken_by

FRAMEWORKS = ("torch", "tinygrad", "paddle")


@dataclass(frozen=True)
class Custom(BaseWorkload):
    """The user's own function: it sets up, and returns what is to be timed."""

    function: str | None = None
    reference: str | None = None
    flops: float | str | None = None
    bytes: float | str | None = None
    tolerance: float | None = None
    args: dict[str, Any] = field(default_factory=dict)

    required_options = ("function",)

    def declaration(self) -> Declaration:
        """Functions do the same work if they share a reference, and so do arguments that it does not take."""
        settings = ["flops", "bytes", "tolerance"]
        if self.reference:
            reference = definition("reference", self.reference)
            unnamed = [name for name in self.args if reference and name not in taken_by(reference, self.args)]
            settings += ["function", *(f"args.{name}" for name in unnamed)]
        return replace(super().declaration(), settings=settings)

    def validate(self, n: int) -> None:
        if self.function is None:
            raise UsageError("needs workload.function=FILE.py:NAME.")
        if clash := [name for name in self.args if name in GIVEN]:
            raise UsageError(f"passes {clash[0]} itself. Set {clash[0]}=, not workload.args.{clash[0]}=.")
        for option in ("flops", "bytes", "tolerance"):
            if isinstance(value := getattr(self, option), int | float) and value < 0:
                raise UsageError(f"needs workload.{option} to be at least 0, got {value}.")
        definitions = [definition(option, target) for option, target in self._targets().items()]
        if all(definitions):
            check_arguments([each for each in definitions if each], self.args)

    def resolved(self, n: int) -> Custom:
        """Paths are made relative where they can be, so that the id does not depend on the folder."""
        changes: dict[str, Any] = {option: _relative(target) for option, target in self._targets().items()}
        return replace(self, **changes)

    def files(self) -> list[str]:
        return [file for target in self._targets().values() if (file := file_of(target))]

    def has_matmul(self, n: int) -> bool:
        return True  # it may have

    def operation(self, task: Task, backend: Backend, context: Context) -> Operation:
        known = {"size": task.size, "device": backend.device, "dtype": backend.dtype, **self.args}

        def call(target: str) -> Any:
            function = context.code.load(target)
            parameters = inspect.signature(function).parameters.values()
            takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
            names = {each.name for each in parameters}
            for seed in (random.seed, np.random.seed, backend.seed):
                seed(task.seed)
            return function(**{name: value for name, value in known.items() if takes_all or name in names})

        def set_up(target: str) -> Callable[[], Any]:
            try:
                step = call(target)
            except (TypeError, AttributeError) as error:
                if others := [name for name in FRAMEWORKS if name in sys.modules and name != backend.name]:
                    error.args = (f"is framework={others[0]} meant? It got {backend.name}'s device and dtype: {error}",)
                raise
            if not callable(step):
                raise UsageError(
                    f"{target} must return what is to be timed, such as `lambda: x @ x`, not {type(step).__name__}."
                )
            backend.settle()
            return step

        def cost(given: float | str | None) -> float | None:
            value = float(call(given)) if isinstance(given, str) else given
            if value is not None and not (math.isfinite(value) and value >= 0):
                raise UsageError(f"{given} must return a number of at least 0, not {value}.")
            return int(value) if value is not None and value == int(value) else value

        flops, size_bytes = cost(self.flops), cost(self.bytes)
        assert self.function is not None
        step = set_up(self.function)
        run = backend.compiled(step) if task.mode == "compiled" else backend.eager(step)
        refuse_unforced = functools.partial(_refuse_unforced, backend)
        operation = Operation(run, backend.wait, inspect_first=refuse_unforced, flops=flops, bytes=size_bytes)
        if reference := self.reference or context.reference:
            limit = self.tolerance
            if limit is None:
                limit = checking.usual_tolerance(task.dtype, task.tf32 and not backend.on_cpu)
            check = _ReferenceCheck(
                backend, lambda: backend.eager(set_up(reference)), limit, required=bool(self.reference)
            )
            operation.inspect_first, operation.check = check.keep_first, check
        return operation

    def _targets(self) -> dict[str, str]:
        values = {option: getattr(self, option) for option in ("function", "reference", "flops", "bytes")}
        return {option: value for option, value in values.items() if isinstance(value, str)}


class _ReferenceCheck:
    """Holds the first output against the reference's first; and the last too, unless the reference keeps state."""

    def __init__(self, backend: Backend, set_up: Callable[[], Callable[[], Any]], limit: float, required: bool) -> None:
        self._backend, self._set_up, self._limit, self._required = backend, set_up, limit, required

    def keep_first(self, output: Any) -> None:
        _refuse_unforced(self._backend, output)
        self._first = self._read(output)

    def __call__(self, output: Any) -> float:
        last = self._read(output)
        reference = self._set_up()
        expected = self._read(reference())
        if not expected and not self._required:
            raise Uncheckable("side A returns nothing to check side B against. Make both return their result.")
        if not expected:
            raise UsageError(
                "workload.reference returns nothing to check against. Make both functions return their result."
            )
        error = checking.check_all(self._first, expected, self._limit)
        if checking.identical(self._read(reference()), expected):
            try:
                error = max(error, checking.check_all(last, expected, self._limit))
            except WrongOutput as wrong:
                raise WrongOutput(f"right in its first iteration, but in its last {wrong}") from None
        return error

    def _read(self, output: Any) -> list[np.ndarray]:
        self._backend.wait()
        return [
            np.array(self._backend.to_numpy(each) if self._backend.is_array(each) else each) for each in leaves(output)
        ]


def _refuse_unforced(backend: Backend, output: Any) -> None:
    """What the task's framework cannot force and wait for would be timed doing nothing."""
    for each in leaves(output):
        if isinstance(each, Iterator) or inspect.isawaitable(each):
            raise UsageError(f"the timed function returns a lazy {type(each).__name__}. Return a list instead.")
        if (maker := type(each).__module__.partition(".")[0]) in FRAMEWORKS and maker != backend.name:
            raise UsageError(
                f"the function returns {maker}'s tensors, and this is {backend.name}. Use framework={maker}."
            )


def _relative(target: str) -> str:
    file, _, name = target.rpartition(":")
    path = Path(os.path.abspath(Path(os.path.expanduser(file))))
    inside = path.is_relative_to(Path.cwd())
    return f"{path.relative_to(Path.cwd()) if inside else os.path.normpath(Path(os.path.expanduser(file)))}:{name}"
