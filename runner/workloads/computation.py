"""Defines the base class of the workloads that compute. Each names its inputs, and has one step for all frameworks."""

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
from runner.core.dtypes import FLOATS
from runner.core.errors import Skip, UsageError, suggest
from runner.core.inputs import Integers, Values, constant, random_values
from runner.core.operation import Operation
from runner.core.task import Task
from runner.workloads.base import BaseWorkload, Context, Footprint
from runner.workloads.exact_run import ExactRun, Rechecks
from runner.workloads.passes import Passes, cost

__all__ = ["Array", "Integers", "Ops", "Shapes", "Workload"]

Shapes = dict[str, tuple[int, ...]]

CHAIN_STEPS = 3  # A chained workload is checked after this many steps from its first input.


@dataclass(frozen=True)
class Workload(BaseWorkload):
    """Describes a computation. Subclass it as a frozen dataclass, with `shapes`, `flops` and `step`.

    docs/extending.md has an example. Two options have a special meaning, if a subclass defines them. With `chain=true`,
    each output becomes the next iteration's first input. With `out=reuse`, `step_into` is called in place of `step`,
    and writes into an existing array.
    """

    # These inputs have the same rows as the output. Naming them lets a large output be checked on a sample of rows.
    rowwise: ClassVar[tuple[str, ...]] = ()
    known_passes = ("forward", "backward", "both")

    @abstractmethod
    def shapes(self, n: int) -> Shapes:
        """Returns the shape of each input at size n, by the name that `step` gives it."""

    @abstractmethod
    def flops(self, n: int) -> int:
        """Returns the floating-point operations in one forward step."""

    if TYPE_CHECKING:  # Each subclass has its own signature for these.
        step: ClassVar[Any]
        step_into: ClassVar[Any]

    def output_shape(self, n: int) -> tuple[int, ...] | None:
        """Returns the output's shape, if it is known beforehand. `out=reuse` and the memory estimate use it."""
        return None

    def backward_flops(self, n: int) -> int:
        return 2 * self.flops(n)

    def moved_elements(self, n: int, backward: bool) -> int | None:
        """Returns how many elements the forward or the backward pass reads and writes.

        None means that each input, the output and each gradient counts once.
        """
        return None

    def sampled_axis(self) -> int:
        """Returns the axis that holds the rows, in the `rowwise` inputs and in the output."""
        return 0

    def exact_step(self, rows: np.ndarray | None, *inputs: np.ndarray) -> np.ndarray:
        """Computes the reference output with NumPy, from inputs in float64.

        If `rows` is not None, the `rowwise` inputs hold only those rows.
        """
        step = self._bound_step(NumpyOps())
        return _Chain(step, list(inputs)).from_the_start() if self._chained else step(*inputs)

    def eight_bit_step(self, backend: Backend) -> Step:
        """Returns the step for int8 or float8 inputs, which `step` is never given."""
        raise Skip(f"{backend.task.workload} has no {backend.task.dtype}. Use workload=mm, or a wider dtype.")

    def depth(self, n: int) -> int:
        """Returns the number of terms in the step's longest sum. The tolerance grows with it."""
        return min(max(max(shape, default=1) for shape in self.shapes(n).values()), 2**16)

    def gradient_depth(self, n: int) -> int:
        """Returns the number of terms in a gradient's longest sum, if that is more than the output's longest side."""
        return 1

    def roundings(self) -> float:
        """Returns about how often a value is rounded on its way through the step. The tolerance grows with it."""
        return 8

    def launches(self) -> int:
        """Returns the number of calls to the framework in one step."""
        return 1

    def temporaries(self, n: int) -> int:
        """Returns the most elements that the step holds at once, not counting its inputs."""
        return math.prod(self.output_shape(n) or ())

    def values(self, name: str, task: Task) -> Values:
        """Returns the seeded values of the named input."""
        shape, scale = self.shapes(task.size)[name], self._input_scale(name, task.size)
        return random_values(name, shape, task.dtype, task.seed, scale)

    def _input_scale(self, name: str, n: int) -> float:
        """Returns the largest magnitude of this input's random values."""
        return 1

    def validate(self, n: int) -> None:
        if self._chained and self._reuses:
            raise UsageError("cannot both chain and reuse its output. Drop workload.chain or workload.out.")

    def check_definition(self, n: int) -> None:
        if not callable(getattr(self, "step", None)):
            raise UsageError("has no step method.")
        shapes = self.shapes(n)
        for name, shape in shapes.items():
            if not (isinstance(shape, tuple | list) and all(isinstance(side, Integral) and side > 0 for side in shape)):
                raise UsageError(f"gives {name} the shape {shape}. A shape is a tuple of whole numbers from 1.")
            if isinstance(shape, Integers) and not (isinstance(shape.below, Integral) and 1 <= shape.below <= 2**31):
                raise UsageError(f"gives {name} integers below {shape.below}. That must be from 1 to 2^31.")
        for name, parameter in _parameters(type(self)).items():
            is_required = parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL
            if is_required and name not in (*shapes, "ops"):
                raise UsageError(f"has a step that takes {name}, which shapes() does not name. {suggest(name, shapes)}")
        if self.rowwise and self.rowwise[0] not in shapes:
            raise UsageError(f"has {self.rowwise[0]} in rowwise, which shapes() does not name.")
        self.flops(n)  # If this raises, it should do so before any worker starts.

    def has_matmul(self, n: int) -> bool:
        return self.depth(n) > 1

    def require_support(self, task: Task) -> None:
        super().require_support(task)
        if (self._chained or self._reuses) and (task.passes != "forward" or task.dtype not in FLOATS):
            cause = f"passes={task.passes}" if task.passes != "forward" else f"dtype={task.dtype}"
            raise Skip(f"{cause} cannot chain iterations or reuse an output. Drop workload.chain and workload.out.")

    def footprint(self, task: Task, backend: Backend) -> Footprint:
        counts = {name: math.prod(shape) for name, shape in self.shapes(task.size).items()}
        output_item_bytes = task.item_bytes if task.dtype in FLOATS else 4  # 8-bit types are summed in 32 bits.
        device_bytes = sum(counts.values()) * task.item_bytes + self.temporaries(task.size) * output_item_bytes
        reference_bytes = 8 * sum(count for name, count in counts.items() if name not in self.rowwise)
        if task.passes != "forward":
            # Every array gets a gradient, and the finite differences also hold directions and perturbed inputs.
            device_bytes, reference_bytes = 2 * device_bytes, 5 * reference_bytes
        return Footprint(reference_bytes, device_bytes, staging_bytes=max(counts.values(), default=0) * task.item_bytes)

    def operation(self, task: Task, backend: Backend, context: Context) -> Operation:
        n, compiled, passes = task.size, task.mode == "compiled", None
        step = self._bound_step(backend.ops) if task.dtype in FLOATS else self.eight_bit_step(backend)
        inputs = {name: self.values(name, task) for name in self._input_names(n)}
        arrays = [backend.array(values) for values in inputs.values()]
        if self._reuses:
            arrays.insert(0, backend.array(constant(math.nan, self.output_shape(n) or (), task.dtype)))
            step = lambda out, *arrays: backend.store(self.step_into(backend.ops, out, *arrays), out)  # noqa: E731
        run: Callable[[], Any]
        if task.passes == "forward":
            step = backend.compiled(step) if compiled else backend.eager(step)
            run = _Chain(step, arrays) if self._chained else partial(step, *arrays)
        else:
            call = lambda step, arrays: [self._one(step(*arrays), backend)]  # noqa: E731
            passes = Passes(backend, step, call, arrays, compiled, self.renews_forward, module=None)
            run = passes.run
        steps = CHAIN_STEPS if self._chained else 1
        flops, roundings, axis = steps * self.flops(n), steps * self.roundings(), self.sampled_axis()
        exact = ExactRun(backend, inputs, self.exact_step, self.rowwise, axis, flops, roundings, self.depth(n))

        def check(output: Any) -> float:
            if passes:
                return exact.check_gradients(output, passes, self.gradient_depth(n))
            if isinstance(run, _Chain):
                output = run.from_the_start()
            return exact.check_output(arrays[0] if self._reuses else output)

        def count_bytes(output: Any) -> None:
            output = output[0][0] if passes else self._one(output, backend)
            operation.bytes = self._moved_bytes(task, backend, list(inputs.values()), output)

        operation = Operation(run, backend.wait, check, inspect_first=count_bytes)
        operation.flops = int(cost(task.passes, self.flops(n), self.backward_flops(n) if passes else 0))
        operation.recheck = None if self._chained else Rechecks(check, backend)
        operation.prepare = passes.prepare if passes else None
        operation.launches = int(cost(task.passes, self.launches(), 2 * self.launches()))
        return operation

    def _moved_bytes(self, task: Task, backend: Backend, inputs: list[Values], output: Array) -> int:
        """Returns the bytes that one iteration reads and writes."""
        forward = sum(values.count * values.tile.itemsize for values in inputs)
        is_float = task.dtype in FLOATS  # An 8-bit matmul's output is wider than the task's dtype.
        forward += math.prod(output.shape) * task.item_bytes if is_float else backend.live.size_bytes(output)
        backward = forward + sum(values.count * task.item_bytes for values in inputs if values.dtype in FLOATS)
        if (elements := self.moved_elements(task.size, False)) is not None:
            forward = elements * task.item_bytes
        if (elements := self.moved_elements(task.size, True)) is not None:
            backward = elements * task.item_bytes
        return int(cost(task.passes, forward, backward))

    def _one(self, output: Any, backend: Backend) -> Array:
        """Returns the step's output, after making sure that it is a single array."""
        if not backend.is_array(output) and not np.isscalar(output):
            raise UsageError(f"{type(self).__name__}.step must return one array, not {type(output).__name__}.")
        return output

    @property
    def _chained(self) -> bool:
        return getattr(self, "chain", False) is True

    @property
    def _reuses(self) -> bool:
        return getattr(self, "out", None) == "reuse" and hasattr(self, "step_into")

    def _input_names(self, n: int) -> list[str]:
        """Returns the inputs' names in the order that `step` takes them. Those that it does not name go to `*args`."""
        shapes = self.shapes(n)
        named = [name for name in _parameters(type(self)) if name in shapes]
        return [*named, *(name for name in shapes if name not in named)]

    def _bound_step(self, ops: Ops) -> Step:
        """Returns `step` as a function of the inputs alone, with `ops` filled in if it has that parameter."""
        parameters = list(_parameters(type(self)))
        if "ops" not in parameters:
            return self.step
        return partial(self.step, ops) if parameters[0] == "ops" else partial(self.step, ops=ops)


@cache
def _parameters(workload: type[Workload]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(workload.step).parameters
    return {name: parameter for name, parameter in parameters.items() if name != "self"}


class _Chain:
    """Calls the step repeatedly, with its last output as its first input."""

    def __init__(self, step: Callable[..., Array], arrays: list[Array]) -> None:
        self._step, self._start, self._others = step, arrays[0], arrays[1:]
        self._last = self._start

    def __call__(self) -> Array:
        self._last = self._step(self._last, *self._others)
        return self._last

    def from_the_start(self) -> Array:
        """Restarts from the original first input, and returns the output after CHAIN_STEPS steps."""
        self._last = self._start
        for _ in range(CHAIN_STEPS):
            self()
        return self._last
