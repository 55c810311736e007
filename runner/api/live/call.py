"""A function with its arguments, in the caller's own process: which arrays it has, and whether its output is right."""

from __future__ import annotations

import copy
import inspect
import io
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from numbers import Number
from typing import Any

import numpy as np

from runner.backends.catalog import frameworks
from runner.backends.live import LiveArrays
from runner.check import compare
from runner.core.dtypes import FLOATS
from runner.core.errors import Uncheckable, UsageError, WrongOutput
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
        self._function, self._arguments, self.writes = function, arguments, False
        self._seen: dict[tuple[str, str], tuple[LiveArrays, Callable[[], None] | None]] = {}  # by framework and device
        self._given = self._note(arguments)
        own = _copied(arguments) if compared else arguments
        output = self._bound(own)()
        self._made = self._note(output)
        self._force(output)
        self.first_output = _read(output) if compared else []
        if compared and not compare.identical(after := _read(own, only_data=True), _read(arguments, only_data=True)):
            self.writes = True
            self.first_output = self.first_output or after

    def operation(self) -> Operation:
        waiters = [wait for _, wait in self._seen.values() if wait]

        def wait_for_all() -> None:
            for wait in waiters:
                wait()

        self._force(self._arguments)  # left lazy, they would be computed again in every iteration
        wait_for_all()
        if not self.writes:
            return Operation(self._bound(self._arguments), wait_for_all)
        fresh: list[Callable[[], Any]] = []

        def prepare() -> None:  # or a sort would be timed on sorted values
            fresh[:] = [self._bound(_copied(self._arguments))]
            wait_for_all()

        return Operation(lambda: fresh[0](), wait_for_all, prepare=prepare)

    def check_against(self, reference: LiveCall, arguments: Arguments, tolerance: float | None) -> float:
        """The largest error. Raises WrongOutput or Uncheckable."""
        if not reference.first_output:
            raise Uncheckable(f"{reference.name} returns nothing to check against. Make both return their result.")
        if any(each.dtype == object for each in reference.first_output):
            raise Uncheckable(f"{reference.name} returns more than arrays and plain values, so nothing is checked.")
        # A function does not get to widen its own tolerance by returning a narrower type than it was given.
        given = [dtype for dtype, _ in self._given if dtype in FLOATS]
        made = [dtype for dtype, _ in reference._made + ([] if given else self._made) if dtype in FLOATS]
        limit = max(map(compare.usual_tolerance, given + made or ["float64"])) if tolerance is None else tolerance
        try:
            return compare.check_all(self.first_output, reference.first_output, limit)
        except WrongOutput:
            try:
                compare.check_all(
                    LiveCall(reference._function, arguments, True).first_output, reference.first_output, limit
                )
            except WrongOutput:
                raise Uncheckable(f"{reference.name} differs from call to call, so nothing is checked.") from None
            raise

    @property
    def sees_arrays(self) -> bool:
        return bool(self._seen)

    def versions(self) -> dict[str, str]:
        return {name: str(getattr(sys.modules[name], "__version__", "unknown")) for name, _ in self._seen}

    @property
    def queues(self) -> bool:
        """Whether it returns before the work is done."""
        return any(device != "cpu" or live.queues_on_cpu for (_, device), (live, _) in self._seen.items())

    def task(self) -> Task:
        """Its size is the elements of its largest array."""
        arrays = self._given or self._made
        framework, device = max(
            self._seen, key=lambda key: (key[1] != "cpu", key[0] != "numpy"), default=("python", "cpu")
        )
        return Task(
            "call",
            framework,
            device,
            size=max([1, *(count for _, count in arrays)]),
            dtype=next((dtype for dtype, _ in arrays if dtype in FLOATS), arrays[0][0] if arrays else "none"),
            threads=self._seen[framework, device][0].threads() if self._seen else 1,
            options={"function": self.name},
        )

    def _bound(self, arguments: Arguments) -> Callable[[], Any]:
        return self._forcing(partial(self._function, *arguments[0], **arguments[1]))

    def _force(self, values: Any) -> None:
        self._forcing(lambda: values)()

    def _forcing(self, step: Callable[[], Any]) -> Callable[[], Any]:
        for live in dict.fromkeys(live for live, _ in self._seen.values()):
            step = live.forcing(step)
        return step

    def _note(self, values: Any) -> list[tuple[str, int]]:
        """The dtype and the elements of each array among them."""
        found = []
        for value in (each for each in leaves(values) if not isinstance(each, _PLAIN)):
            if known := _framework_of(value):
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


def _framework_of(value: Any) -> tuple[str, LiveArrays] | None:
    return _framework_of_type(value.__class__)


@cache
def _framework_of_type(kind: type) -> tuple[str, LiveArrays] | None:
    """Only a framework that the caller has imported is loaded."""
    makers = {each.__module__.partition(".")[0] for each in kind.__mro__}
    for framework in frameworks():
        if framework.name in makers and issubclass(kind, (live := load(framework.target).live).kind):
            return framework.name, live
    return None


def _copied(value: Any) -> Any:
    """Arrays, and the plain containers around them. Anything else, such as a model, is passed as it is."""

    def clone(each: Any) -> Any:
        if known := _framework_of(each):
            return known[1].clone(each)
        return copy.copy(each) if isinstance(each, set | bytearray) else each

    return mapped(value, clone)


def _read(values: Any, only_data: bool = False) -> list[np.ndarray]:
    """What is neither an array nor a plain value is held as an object, or with `only_data` left out."""
    found = []
    for is_number, run in itertools.groupby(leaves(values), lambda value: isinstance(value, Number | np.bool_)):
        values = list(run)
        # A list of numbers is one array. In a short mixed one, a whole number is still to be exact.
        merged = is_number and (len(values) > 16 or len(set(map(type, values))) == 1)
        for value in [np.array(values).squeeze()] if merged else map(np.asarray, values) if is_number else values:
            if known := _framework_of(value):
                found.append(np.array(known[1].read(value)))
            elif isinstance(value, _PLAIN) or not only_data:
                found.append(np.array(value if isinstance(value, _PLAIN) else None))
    return [each for each in found if not (only_data and each.dtype == object)]
