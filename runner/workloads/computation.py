"""A workload that computes: named inputs, one step written for every framework, and its operation count."""

from __future__ import annotations

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from runner.backends.base import Array, Backend, Ops, Step
from runner.backends.numpy import NumpyOps
from runner.core import checking
from runner.core.errors import Uncheckable, UsageError, WrongOutput, suggest
from runner.core.inputs import Values, constant, random_values
from runner.core.operation import Operation
from runner.core.task import Task
from runner.workloads.base import BaseWorkload, Context, Footprint

__all__ = ["Array", "Ops", "Shapes", "Workload"]

Shapes = dict[str, tuple[int, ...]]

CHAIN_STEPS = 3


@dataclass(frozen=True)
class Workload(BaseWorkload):
    """Subclass it as a frozen dataclass, with `shapes`, `flops` and `step`. See docs/extending.md.

    A subclass with a field `chain` feeds each output back as the first input when that is true. One with a field
    `out` writes into an existing array, through `step_into`, when that is "reuse".
    """

    # The inputs whose first axis is the output's. Naming them lets a large output be checked on a sample of rows.
    rowwise: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def shapes(self, n: int) -> Shapes: ...

    @abstractmethod
    def flops(self, n: int) -> int: ...

    if TYPE_CHECKING:  # each subclass has its own signature
        step: ClassVar[Any]
        step_into: ClassVar[Any]

    def output_shape(self, n: int) -> tuple[int, ...] | None:
        """None leaves it to be found from the first result."""
        return None

    def depth(self, n: int) -> int:
        """The most terms in any sum of the step. The tolerance grows with it."""
        return min(max(max(shape, default=1) for shape in self.shapes(n).values()), 2**16)

    def roundings(self) -> float:
        """About how often a value is rounded on its way through the step."""
        return 8

    def launches(self) -> int:
        """The calls to the framework in one step."""
        return 1

    def temporaries(self, n: int) -> int:
        """The elements that the step holds at once, beyond its inputs."""
        return math.prod(self.output_shape(n) or ())

    def values(self, name: str, task: Task) -> Values:
        return random_values(name, tuple(self.shapes(task.size)[name]), task.dtype, task.seed)

    def validate(self, n: int) -> None:
        if self._chained and self._reuses:
            raise UsageError("cannot both chain and reuse its output. Drop workload.chain or workload.out.")

    def check_definition(self, n: int) -> None:
        if not callable(getattr(self, "step", None)):
            raise UsageError("has no step method.")
        shapes, parameters = self.shapes(n), _parameters(type(self))
        for name, shape in shapes.items():
            if not isinstance(shape, tuple | list) or not all(
                isinstance(side, Integral) and side >= 1 for side in shape
            ):
                raise UsageError(f"gives {name} the shape {shape}. A shape is a tuple of whole numbers from 1.")
        for name, parameter in parameters.items():
            if (
                name not in (*shapes, "ops")
                and parameter.kind is not parameter.VAR_POSITIONAL
                and parameter.default is parameter.empty
            ):
                raise UsageError(f"has a step that takes {name}, which shapes() does not name. {suggest(name, shapes)}")
        if self.rowwise and self.rowwise[0] not in shapes:
            raise UsageError(f"has {self.rowwise[0]} in rowwise, which shapes() does not name.")
        self.flops(n)

    def has_matmul(self, n: int) -> bool:
        return self.depth(n) > 1

    def footprint(self, task: Task, backend: Backend) -> Footprint:
        counts = {name: math.prod(shape) for name, shape in self.shapes(task.size).items()}
        arrays = (sum(counts.values()) + self.temporaries(task.size)) * task.item_bytes
        reference = 8 * sum(count for name, count in counts.items() if name not in self.rowwise)
        return Footprint(reference, arrays, staging_bytes=max(counts.values(), default=0) * task.item_bytes)

    def operation(self, task: Task, backend: Backend, context: Context) -> Operation:
        inputs = {name: self.values(name, task) for name in self._input_names(task.size)}
        arrays = [backend.array(values) for values in inputs.values()]
        step = self._bound_step(backend.ops)
        if self._reuses:
            arrays.insert(0, backend.array(constant(math.nan, self.output_shape(task.size) or (), task.dtype)))
            step = lambda out, *arrays: backend.store(self.step_into(backend.ops, out, *arrays), out)  # noqa: E731
        step = backend.compiled(step) if task.mode == "compiled" else backend.eager(step)
        run = _Chain(step, arrays) if self._chained else partial(step, *arrays)

        def check(output: Array) -> float:
            if isinstance(run, _Chain):
                output = run.from_the_start()
            return self._check(arrays[0] if self._reuses else output, inputs, task, backend)

        def count_output(output: Array) -> None:
            if not backend.is_array(output) and not np.isscalar(output):
                raise UsageError(f"{type(self).__name__}.step must return one array, not {type(output).__name__}.")
            elements = sum(values.count for values in inputs.values()) + math.prod(output.shape)
            operation.bytes = int(elements) * task.item_bytes

        operation = Operation(run, backend.wait, check, inspect_first=count_output, flops=int(self.flops(task.size)))
        operation.launches = self.launches()
        return operation

    @property
    def _chained(self) -> bool:
        return getattr(self, "chain", False) is True

    @property
    def _reuses(self) -> bool:
        return getattr(self, "out", None) == "reuse" and hasattr(self, "step_into")

    def _input_names(self, n: int) -> list[str]:
        """In the order that `step` takes them: by name, and the rest for its `*args`."""
        shapes = self.shapes(n)
        named = [name for name in _parameters(type(self)) if name in shapes]
        return [*named, *(name for name in shapes if name not in named)]

    def _bound_step(self, ops: Ops) -> Step:
        parameters = list(_parameters(type(self)))
        if "ops" not in parameters:
            return self.step
        return partial(self.step, ops) if parameters[0] == "ops" else partial(self.step, ops=ops)

    def _check(self, output: Array, inputs: dict[str, Values], task: Task, backend: Backend) -> float:
        n, shape, steps = task.size, tuple(output.shape), CHAIN_STEPS if self._chained else 1
        rows = None
        if self.rowwise:
            expected_rows = inputs[self.rowwise[0]].shape[0]
            if shape[:1] != (expected_rows,):
                raise WrongOutput(f"the output has shape {shape}, where {expected_rows} rows are expected")
            rows = checking.sample_rows(shape[0], math.prod(shape), steps * self.flops(n), task.seed)
        exact = [values.exact(rows if name in self.rowwise else None) for name, values in inputs.items()]
        step = self._bound_step(NumpyOps())
        expected = _Chain(step, exact).from_the_start() if self._chained else step(*exact)
        limit = checking.tolerance(
            task.dtype, self.roundings() * steps, self.depth(n), task.tf32 and not backend.on_cpu
        )
        if limit > checking.USELESS:
            raise Uncheckable(f"rounding alone may change the output by {limit:.0%}. Use a wider dtype to check it.")
        actual = backend.to_numpy(output, rows)
        return checking.check_close(actual, np.asarray(expected), limit, limit * checking.MEAN_SHARE)


@cache
def _parameters(workload: type[Workload]) -> dict[str, inspect.Parameter]:
    return {name: each for name, each in inspect.signature(workload.step).parameters.items() if name != "self"}


class _Chain:
    """Calls the step on its own last output."""

    def __init__(self, step: Callable[..., Array], arrays: list[Array]) -> None:
        self._step, self._start, self._others = step, arrays[0], arrays[1:]
        self._last = self._start

    def __call__(self) -> Array:
        self._last = self._step(self._last, *self._others)
        return self._last

    def from_the_start(self) -> Array:
        self._last = self._start
        for _ in range(CHAIN_STEPS):
            self()
        return self._last
