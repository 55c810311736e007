"""Has the checker compare a live function's output with a reference's, in the caller's own process."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from runner.api.live.call import Arguments, LiveCall, arrays_in, copied
from runner.check import checker
from runner.check.arrays import ArrayFile, Chunked, identical
from runner.check.checker import Verdict
from runner.check.output import Output
from runner.check.reference import Change, Reference, is_movable
from runner.check.tolerance import narrowest_float
from runner.core.errors import Uncheckable, WrongOutput
from runner.core.nesting import mapped
from runner.host.clock import real_time
from runner.host.files import temporary_file_on_disk

IN_MEMORY = 2**22  # an array with more elements than this is kept in a temporary file
LATER_CALLS, LATER_S = 10, 0.1  # at most this many more calls are looked at, for at most this long
NEW_VALUES = 0.75  # new values are the old ones times this, which keeps their signs and their order


class LiveCheck(contextlib.ExitStack):
    """Use it as a context manager, since it may hold a temporary file."""

    def __init__(self, candidate: LiveCall, reference: LiveCall, tolerance: float | None) -> None:
        super().__init__()
        self._candidate, self._function, self._tolerance = candidate, reference, tolerance
        self._arguments = candidate.arguments

    def judge(self, calls_again: bool) -> Verdict:
        """Raises WrongOutput or Uncheckable. With `calls_again`, later calls and new values are checked too."""
        inputs = [live.chunked(array) for live, array in arrays_in(self._arguments)]
        actual, reference = self._candidate.first_output, self._reference(self._function.first_output, inputs)
        try:
            verdict = checker.judge(actual, reference, "tolerance")
        except WrongOutput:
            if not self._repeats(reference):
                raise Uncheckable("it differs from call to call") from None
            raise
        if verdict.unproven and not self._repeats(reference):
            raise Uncheckable("it differs from call to call")
        if calls_again:
            self._check_later_calls(reference)
        if calls_again and not self._candidate.writes:  # one that writes never gets the same buffers twice
            self._check_new_values(reference)
        return verdict

    def _check_later_calls(self, reference: Reference) -> None:
        began, own = real_time.perf_counter(), self._candidate.first_arguments
        for call in range(2, 2 + LATER_CALLS):
            output = self._candidate.output_on(copied(self._arguments) if self._candidate.writes else own)
            try:
                if not identical(output.arrays, self._candidate.first_output.arrays):
                    checker.judge(output.mapped(self._keep), reference, "tolerance")
            except WrongOutput as wrong:
                if self._repeats(reference):
                    raise WrongOutput(f"right in its first iteration, but in iteration {call} {wrong}") from None
                return
            if real_time.perf_counter() - began > LATER_S:
                return

    def _check_new_values(self, reference: Reference) -> None:
        """Writes new values into the copies that the candidate has seen, to show up one that returns a kept result.

        The values are our own, and may break a rule that the function relies on, such as that each row sums to 1. So it
        is wrong only if its output does not change at all, where the reference's does.
        """

        def scaled(number: int, array: Chunked) -> np.ndarray | None:
            return array.whole() * np.float32(NEW_VALUES) if is_movable(array) else None

        try:
            arguments = _refilled(self._candidate.first_arguments, reference.inputs, scaled)
            expected = self._function.output_on(copied(arguments)).mapped(self._keep)
            actual = self._candidate.output_on(arguments)
        except Exception:
            return
        is_unchanged = identical(actual.arrays, self._candidate.first_output.arrays)
        if is_unchanged and not checker.agree(expected, reference) and self._repeats(reference):
            inputs = [live.chunked(array) for live, array in arrays_in(arguments)]
            try:
                checker.judge(self._candidate.first_output, self._reference(expected, inputs), "tolerance")
            except WrongOutput as wrong:
                raise WrongOutput(
                    f"right in its first iteration, but on new values in the same buffers {wrong}"
                ) from None

    def _repeats(self, reference: Reference) -> bool:
        return checker.agree(self._function.output_on(copied(self._arguments)), reference)

    def _reference(self, expected: Output, inputs: list[Chunked]) -> Reference:
        dtypes = [array.dtype for array in (*expected.arrays, *self._candidate.first_output.arrays)]
        rerun, dtype = partial(self._rerun, inputs), narrowest_float(dtypes) or "float64"
        return Reference(expected, dtype, inputs, [], rerun, self._keep, tolerance=self._tolerance)

    def _rerun(self, inputs: list[Chunked], change: Change) -> Output | None:
        """Changes copies of the arguments, and of the function's parameters if it is a module."""
        function: Any = self._function.function
        parameters = arrays_in(list(function.parameters())) if hasattr(function, "named_parameters") else []
        if not change.float64 and not any(map(is_movable, [*inputs, *(live.chunked(p) for live, p in parameters)])):
            return None
        with contextlib.ExitStack() as stack:
            for live in {live for live, _ in arrays_in(self._arguments) if change.float64}:
                stack.enter_context(live.allowing_float64())
            if parameters:
                function, (live, first) = copy.deepcopy(function), parameters[0]
                if change.float64:
                    function.to(dtype=live.widened(first).dtype)
                for number, (live, parameter) in enumerate(arrays_in(list(function.parameters())), len(inputs)):
                    live.write(parameter, change.values_for(live.chunked(parameter), number))
            arguments = copied(self._arguments, change.float64)
            arguments = _refilled(arguments, inputs, lambda number, array: change.values_for(array, number))
            return self._function.output_on(arguments, function)

    def _keep(self, array: Chunked) -> Chunked:
        return array.copied() if array.size <= IN_MEMORY else self._file.keep(array)

    @cached_property
    def _file(self) -> ArrayFile:
        return ArrayFile(self.enter_context(temporary_file_on_disk()).fileno())


def _refilled(
    arguments: Arguments, inputs: list[Chunked], values_for: Callable[[int, Chunked], np.ndarray | None]
) -> Arguments:
    """Writes values that are made from `inputs` into the arrays among the arguments, or replaces immutable ones."""
    replaced = {}
    for number, ((live, array), source) in enumerate(zip(arrays_in(arguments), inputs, strict=True)):
        if source.is_float and (values := values_for(number, source)) is not None:
            replaced[id(array)] = live.write(array, values)
    return mapped(arguments, lambda leaf: leaf if (new := replaced.get(id(leaf))) is None else new)
