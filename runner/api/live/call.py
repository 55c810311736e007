"""A function with its arguments, in the caller's own process: which arrays it has, and how to wait for them."""

from __future__ import annotations

import copy
import inspect
import io
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

from runner.backends.catalog import frameworks
from runner.backends.live import LiveArrays
from runner.check.arrays import Chunked, identical
from runner.check.output import Output
from runner.check.tolerance import narrowest_float
from runner.core.dtypes import FLOATS
from runner.core.errors import UsageError
from runner.core.loading import load
from runner.core.nesting import leaves, mapped
from runner.core.operation import Operation
from runner.core.task import Task

_PLAIN = (int, float, complex, str, bytes)
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class LiveCall:
    """Making it calls the function once: on copies of the arguments, if its output is to be `compared`."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments, compared: bool) -> None:
        if not callable(function):
            raise UsageError(f"give a function and then its arguments, as in f, x. Got a {type(function).__name__}.")
        self.name = getattr(function, "__qualname__", type(function).__name__)
        self.function, self.arguments, self.writes = function, arguments, False
        self._seen: dict[tuple[str, str], tuple[LiveArrays, Callable[[], None] | None]] = {}  # by framework and device
        self._given = self._note(arguments)
        self.first_arguments = copied(arguments) if compared else arguments
        output = self._bound(self.first_arguments)()
        self._made = self._note(output)
        self._force(output)
        if compared:
            is_donated = any(live.is_deleted(array) for live, array in arrays_in(self.first_arguments))
            self.writes = is_donated or not identical(
                *(_read(side).arrays for side in (self.first_arguments, arguments))
            )
        self.first_output = (
            self._as_output(output, self.first_arguments).mapped(Chunked.copied) if compared else Output([])
        )

    def output_on(self, arguments: Arguments, function: Callable[..., Any] | None = None) -> Output:
        """Calls the function, or a changed copy of it. The output is not copied, so the next call may change it."""
        return self._as_output(
            self._forcing(partial(function or self.function, *arguments[0], **arguments[1]))(), arguments
        )

    def _as_output(self, value: Any, arguments: Arguments) -> Output:
        """A function that returns nothing is judged by what it writes to its arguments."""
        output = _read(value)
        if output.arrays or not self.writes:
            return output
        return Output([replace(array, name=f"argument {n}") for n, array in enumerate(_read(arguments).arrays)])

    def operation(self) -> Operation:
        waiters = [wait for _, wait in self._seen.values() if wait]

        def wait_for_all() -> None:
            for wait in waiters:
                wait()

        self._force(self.arguments)  # left lazy, they would be computed again in every iteration
        wait_for_all()
        if not self.writes:
            return Operation(self._bound(self.arguments), wait_for_all)
        fresh: list[Callable[[], Any]] = []

        def prepare() -> None:  # or a sort would be timed on sorted values
            fresh[:] = [self._bound(copied(self.arguments))]
            wait_for_all()

        return Operation(lambda: fresh[0](), wait_for_all, prepare=prepare)

    @property
    def sees_arrays(self) -> bool:
        return bool(self._seen)

    def versions(self) -> dict[str, str]:
        return {name: str(getattr(sys.modules[name], "__version__", "unknown")) for name, _ in self._seen}

    @property
    def queues(self) -> bool:
        """Says whether it returns before the work is done."""
        return any(device != "cpu" or live.queues_on_cpu for (_, device), (live, _) in self._seen.items())

    def task(self) -> Task:
        """The task's size is the number of elements in its largest array."""
        arrays = self._given or self._made
        framework, device = max(
            self._seen, key=lambda key: (key[1] != "cpu", key[0] != "numpy"), default=("python", "cpu")
        )
        return Task(
            "call",
            framework,
            device,
            size=max([1, *(count for _, count in arrays)]),
            dtype=self._dtype(),
            threads=self._seen[framework, device][0].threads() if self._seen else 1,
            options={"function": self.name},
        )

    def _dtype(self) -> str:
        """Returns the dtype that it computes in. A model that takes token ids computes in that of its weights."""
        given, made = ([dtype for dtype, _ in arrays] for arrays in (self._given, self._made))
        dtypes = [*given, *_parameter_dtypes(self.function), *made]
        return next((dtype for dtype in dtypes if dtype in FLOATS), next(iter(given + made), "none"))

    def _bound(self, arguments: Arguments) -> Callable[[], Any]:
        return self._forcing(partial(self.function, *arguments[0], **arguments[1]))

    def _force(self, values: Any) -> None:
        self._forcing(lambda: values)()

    def _forcing(self, step: Callable[[], Any]) -> Callable[[], Any]:
        for live in dict.fromkeys(live for live, _ in self._seen.values()):
            step = live.forcing(step)
        return step

    def _note(self, values: Any) -> list[tuple[str, int]]:
        """Remembers the devices of the arrays among the values, and returns each one's dtype and size."""
        found = []
        for value in (leaf for leaf in leaves(values) if not isinstance(leaf, _PLAIN)):
            if known := framework_of(value):
                name, live = known
                self._seen.setdefault((name, live.device(value)), (live, live.waiter(value)))
                found.append((live.dtype(value), int(math.prod(value.shape))))
            elif (isinstance(value, Iterator) and not isinstance(value, io.IOBase)) or inspect.isawaitable(value):
                raise UsageError(f"{self.name} takes or returns a lazy {type(value).__name__}. Use a list instead.")
            elif hasattr(type(value), "__dlpack__"):
                raise UsageError(
                    f"tensorbench cannot wait for the arrays of {type(value).__module__.partition('.')[0]}. Time a "
                    "function that takes none, waits for its result, and returns that as a NumPy array."
                )
        return found


def _parameter_dtypes(function: Callable[..., Any]) -> list[str]:
    """Returns the dtypes of the parameters of a module, given the module or one of its methods."""
    module: Any = getattr(function, "__self__", function)
    if not callable(getattr(type(module), "named_parameters", None)):
        return []
    return [live.dtype(array) for live, array in arrays_in(list(module.named_parameters()))]


def framework_of(value: Any) -> tuple[str, LiveArrays] | None:
    return _framework_of_type(value.__class__)


@cache
def _framework_of_type(kind: type) -> tuple[str, LiveArrays] | None:
    """Only a framework that the caller has imported is loaded."""
    makers = {base.__module__.partition(".")[0] for base in kind.__mro__}
    for framework in frameworks():
        if framework.name in makers and issubclass(kind, (live := load(framework.target).live).kind):
            return framework.name, live
    return None


def arrays_in(values: Any) -> list[tuple[LiveArrays, Any]]:
    return [(known[1], leaf) for leaf in leaves(values) if (known := framework_of(leaf))]


def copied(value: Any, float64: bool = False) -> Any:
    """Copies arrays, and the plain containers around them. Anything else, such as a model, is passed as it is."""

    def clone(leaf: Any) -> Any:
        if known := framework_of(leaf):
            live = known[1]
            return live.widened(leaf) if float64 and narrowest_float([live.dtype(leaf)]) else live.clone(leaf)
        return copy.copy(leaf) if isinstance(leaf, set | bytearray) else leaf

    return mapped(value, clone)


def _read(values: Any) -> Output:
    return Output.of(values, lambda leaf: known[1].chunked(leaf) if (known := framework_of(leaf)) else None)
