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

CHAIN_STEPS = 3


@dataclass(frozen=True)
class Workload(BaseWorkload):
    """Subclass it as a frozen dataclass, with `shapes`, `flops` and `step`. See docs/extending.md.

    A subclass with a field `chain` feeds each output back as the first input when that is true. One with a field
    `out` writes into an existing array, through `step_into`, when that is "reuse".
    """

    # The inputs whose first axis is the output's. Naming them lets a large output be checked on a sample of rows.
    rowwise: ClassVar[tuple[str, ...]] = ()
    known_passes = ("forward", "backward", "both")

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

    def backward_flops(self, n: int) -> int:
        return 2 * self.flops(n)

    def moved_elements(self, n: int, backward: bool) -> int | None:
        """Read and written in that pass. None counts each input, the output and each gradient once."""
        return None

    def sampled_axis(self) -> int:
        """Where the rows of `rowwise` and of the output are."""
        return 0

    def exact_step(self, rows: np.ndarray | None, *inputs: np.ndarray) -> np.ndarray:
        """The right output, of inputs in float64 of which the `rowwise` ones hold only these rows."""
        step = self._bound_step(NumpyOps())
        return _Chain(step, list(inputs)).from_the_start() if self._chained else step(*inputs)

    def eight_bit_step(self, backend: Backend) -> Step:
        raise Skip(f"{backend.task.workload} has no {backend.task.dtype}. Use workload=mm, or a wider dtype.")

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
        return random_values(name, self.shapes(task.size)[name], task.dtype, task.seed)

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
            if isinstance(shape, Integers) and not (isinstance(shape.below, Integral) and 1 <= shape.below <= 2**31):
                raise UsageError(f"gives {name} integers below {shape.below}. That must be from 1 to 2^31.")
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

    def require_support(self, task: Task) -> None:
        super().require_support(task)
        if (self._chained or self._reuses) and (task.passes != "forward" or task.dtype not in FLOATS):
            given = f"passes={task.passes}" if task.passes != "forward" else f"dtype={task.dtype}"
            raise Skip(
                f"{given} needs a new output of the same inputs each time. Drop workload.chain and workload.out."
            )

    def footprint(self, task: Task, backend: Backend) -> Footprint:
        counts = {name: math.prod(shape) for name, shape in self.shapes(task.size).items()}
        output_bytes = task.item_bytes if task.dtype in FLOATS else 4
        arrays = sum(counts.values()) * task.item_bytes + self.temporaries(task.size) * output_bytes
        reference = 8 * sum(count for name, count in counts.items() if name not in self.rowwise)
        if task.passes != "forward":  # a gradient for each; and in the check, directions and moved values
            arrays, reference = 2 * arrays, 5 * reference
        return Footprint(reference, arrays, staging_bytes=max(counts.values(), default=0) * task.item_bytes)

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
            passes = Passes(
                backend,
                step,
                lambda step, given: [self._one(step(*given), backend)],
                arrays,
                compiled,
                self.renews_forward,
            )
            run = passes.run
        steps = CHAIN_STEPS if self._chained else 1
        shape = (self.rowwise, self.sampled_axis(), steps * self.flops(n), steps * self.roundings(), self.depth(n))
        exact = ExactRun(backend, inputs, self.exact_step, *shape)

        def check(output: Any) -> float:
            if passes:
                return exact.check_gradients(output, passes)
            if isinstance(run, _Chain):
                output = run.from_the_start()
            return exact.check_output(arrays[0] if self._reuses else output)

        def count_bytes(output: Any) -> None:
            output = output[0][0] if passes else self._one(output, backend)
            once = sum(each.count * each.tile.itemsize for each in inputs.values())
            once += (
                math.prod(output.shape) * task.item_bytes if task.dtype in FLOATS else backend.live.size_bytes(output)
            )
            gradients = sum(each.count * task.item_bytes for each in inputs.values() if each.dtype in FLOATS)
            forward, backward = (
                usual if (moved := self.moved_elements(n, back)) is None else moved * task.item_bytes
                for back, usual in ((False, once), (True, once + gradients))
            )
            operation.bytes = int(cost(task.passes, forward, backward))

        flops = cost(task.passes, self.flops(n), self.backward_flops(n) if passes else 0)
        operation = Operation(run, backend.wait, check, inspect_first=count_bytes, flops=int(flops))
        operation.recheck = None if self._chained else Rechecks(check, backend)
        operation.prepare = passes.prepare if passes else None
        operation.launches = int(cost(task.passes, self.launches(), 2 * self.launches()))
        return operation

    def _one(self, output: Any, backend: Backend) -> Array:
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
        """In the order that `step` takes them: by name, and the rest for its `*args`."""
        shapes = self.shapes(n)
        named = [name for name in _parameters(type(self)) if name in shapes]
        return [*named, *(name for name in shapes if name not in named)]

    def _bound_step(self, ops: Ops) -> Step:
        parameters = list(_parameters(type(self)))
        if "ops" not in parameters:
            return self.step
        return partial(self.step, ops) if parameters[0] == "ops" else partial(self.step, ops=ops)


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
