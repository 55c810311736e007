"""Holds the outputs that a timed process kept against a reference, in a process that never runs the timed code."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from runner.backends.base import Backend
from runner.check import compare
from runner.check.tolerance import Allowance, are_ties
from runner.core.dtypes import FLOATS
from runner.core.errors import Uncheckable, WrongOutput
from runner.worker.checking.gradients import GradientChecker
from runner.worker.checking.output import Output
from runner.worker.protocol import CheckOutputs
from runner.workloads.base import Context
from runner.workloads.user.base import OWN_RUN, SetUp, UserOperation, UserWorkload

CATCH_UP_S = 1.0  # for a reference that keeps state to reach the call that is in question
TIE_BREAKS = 48  # runs of the reference that may be needed to break every tie both ways
Values = list[np.ndarray]


class ReferenceChecker:
    def __init__(
        self, make: Callable[[bool], UserOperation], backend: Backend, tolerance: float | None, is_own: bool
    ) -> None:
        """`make(wide)` sets the reference up. If it `is_own`, it is the timed code itself, and only float64 counts."""
        self._make, self._backend, self._tolerance, self._is_own = make, backend, tolerance, is_own
        self.operation = make(False)
        self._inputs = self.operation.inputs
        self._calls = 0
        self._outputs = sys.maxsize  # the arrays after so many are gradients
        self.kind = "pure"  # or "random": the seed decides its output. Or "stateful": earlier calls do
        self.time_s = 1e9  # of its quickest call

    def begin(self, first: Output) -> Output:
        """Finds out what kind of function the reference is, and returns its own first output."""
        if self._is_own and (self._backend.task.dtype, self._backend.task.mode) == ("float64", "eager"):
            raise Uncheckable("that is the very run that is timed. Give it a reference")
        values = self._values(first)
        self._first = self._answer(values)
        if not self._first.arrays:
            raise Uncheckable("it returns nothing to check against. Make both functions return their result")
        if passes := self.operation.passes:
            self._outputs = len(passes.cotangents)
            parameters = self._outputs + len(passes.autograd.wanted)
            if len({tuple(each.shape for each in side.returned[parameters:]) for side in (first, self._first)}) > 1:
                raise Uncheckable("it has other parameters, so their gradients cannot be compared. Use passes=forward")
        self._latest = self._answer(values, seeded=False)
        if not self._agrees(self._latest, self._first):
            self.kind = "random" if values and self._agrees(self._answer(values), self._first) else "stateful"
        return replace(first, returned=self._first.returned, written=self._first.written)

    def is_random(self) -> bool:
        """Whether its first call draws random numbers."""
        if self._inputs:
            return self.kind == "random"
        self.operation = self._make(False)
        self._backend.seed(self._backend.task.seed + 1)
        return not self._agrees(self._answer([]), self._first)

    def check(self, output: Output) -> float | None:
        """Its largest error, or None if the reference has nothing to say of that call. Raises WrongOutput."""
        if output.call > 1 and self._backend.task.passes == "train":  # its weights have moved
            return None
        if output.call == 1 or self.kind == "pure" or (output.seeded and self.kind == "random"):
            values = self._values(output)
            return self._compare(output, self._answer(values) if output.draw else self._first, values)
        if self._inputs or self._calls > output.call:
            return None
        with contextlib.suppress(WrongOutput):  # it may keep no state, where its reference works in place
            return self._compare(output, self._first, [])
        if (output.call - self._calls) * max(self.time_s, 1e-3) > CATCH_UP_S:
            return None
        while self._calls < output.call:
            self._latest = self._answer([])
        return self._compare(output, self._latest, [], calls=output.call)

    def check_slopes(self, first: Output) -> float:
        """Of the gradients in the first output, if it has any. Raises WrongOutput."""
        if not (gradients := first.returned[self._outputs :]):
            return 0.0
        allowance = self._allowance(self._first, self._outputs)
        return self._gradient_judge(self._values(first), allowance.dtype).check_slopes(gradients, allowance.limit)

    def _gradient_judge(self, values: Values, dtype: str) -> GradientChecker:
        try:
            return GradientChecker(self._make(True), values, dtype)
        except Exception:  # the reference or the device has no float64
            return GradientChecker(self._make(False), values, dtype)

    def _values(self, output: Output) -> Values:
        if self._inputs is None:
            return []
        self._inputs.refill(output.given or self._inputs.draw(output.draw) or self._inputs.arrays)
        if self._inputs.fingerprints() != output.inputs:
            raise Uncheckable("`inputs` gives other values in another process. Draw them from the seeded generators")
        return [np.array(each) for each in self._inputs.read()]

    def _answer(self, values: Values, seeded: bool = True, operation: UserOperation | None = None) -> Output:
        operation = operation or self.operation
        if operation.inputs:
            operation.inputs.refill(values)
        if seeded:
            operation.seed()
        if operation.prepare:
            operation.prepare()
        self._calls += operation is self.operation
        run = operation.passes.both if operation.passes and not operation.prepare else operation.run  # never trains
        began, output = time.perf_counter(), run()
        operation.wait()
        self.time_s = min(self.time_s, time.perf_counter() - began)
        return Output.of(output, self._backend, operation.inputs).copied()

    def _exactly(self, values: Values) -> Output | None:
        """In float64, if the reference and the device bear that."""
        try:
            if self.kind == "stateful":
                vars(self).pop("_wide", None)
            inputs = self._wide.inputs
            assert inputs
            inputs.refill(values)
            if not all(np.array_equal(a, b, a.dtype.kind in "fc") for a, b in zip(inputs.read(), values, strict=True)):
                raise ValueError("its inputs cannot be refilled")
            return self._answer(values, operation=self._wide)
        except Exception as error:
            if self._is_own:
                raise Uncheckable(
                    f"it does not run in float64 ({type(error).__name__}). Give it a reference"
                ) from error
            return None

    @functools.cached_property
    def _wide(self) -> UserOperation:
        return self._make(True)

    def _agrees(self, one: Output, other: Output) -> bool:
        with contextlib.suppress(WrongOutput):
            for index, (actual, expected) in enumerate(zip(one.arrays, other.arrays, strict=False)):
                self._allowance(other, index).check(actual, expected)
            return len(one.arrays) == len(other.arrays)
        return False

    def _compare(self, output: Output, expected: Output, values: Values, calls: int = 1) -> float:
        exact = self._exactly(values) if self._is_own else expected
        assert exact is not None
        errors, runs, as_a_whole = [], None, None
        for ours, theirs in self._pairs(output, expected, values):
            actual, allowance = output.arrays[ours], self._allowance(expected, theirs, calls)
            if not allowance.tells_anything(exact.arrays[theirs]) or allowance.limit > compare.USELESS >= (
                self._tolerance or 0
            ):
                continue
            try:
                errors.append(allowance.check(actual, exact.arrays[theirs]))
            except WrongOutput as wrong:
                if theirs >= self._outputs:
                    as_a_whole = as_a_whole or self._gradient_judge(values, allowance.dtype)
                    honest = None if self._is_own else expected.arrays[theirs]
                    if as_a_whole.is_near(theirs - self._outputs, actual, allowance.limit, honest):
                        continue
                    raise WrongOutput(
                        str(wrong).replace("the output", as_a_whole.name(theirs - self._outputs))
                    ) from None
                if not values or self._tolerance is not None:
                    raise
                moved = self._moved(values, allowance.dtype, 0 if self.kind == "stateful" else TIE_BREAKS)
                if are_ties(actual, exact.arrays[theirs], (self._answer(each).arrays[theirs] for each in moved)):
                    errors.append(0.0)
                    continue
                runs = runs or self._runs(expected, values, allowance.dtype)
                sizes = [compare.typical_size(each.reshape(-1)) for each in values if each.dtype.kind == "f"]
                own = [(narrow.arrays[theirs], wide.arrays[theirs]) for narrow, wide in runs]
                errors.append(allowance.check_allowing(actual, own, max(sizes, default=0), self._is_own))
        if not errors and output.call == 1:
            raise Uncheckable("its output is all NaN or infinite, or has underflowed, which proves nothing")
        return max(errors, default=0.0)

    def _pairs(self, output: Output, expected: Output, values: Values) -> Iterator[tuple[int, int]]:
        """Which of the arrays are to agree. One side may write in place what the other returns."""
        returned, wanted, writable = (
            len(output.returned),
            len(expected.returned),
            self._inputs.writable if self._inputs else [],
        )
        changed = [
            n for n, index in enumerate(writable) if not compare.identical([expected.written[n]], [values[index]])
        ]
        yield from ((returned + n, wanted + n) for n in changed)
        if returned == wanted:
            yield from ((index, index) for index in range(wanted))
        elif not returned and len(others := [n for n in range(len(writable)) if n not in changed]) == wanted:
            yield from zip(others, range(wanted), strict=True)
        elif not changed or (returned and wanted):
            raise WrongOutput(f"the output has {returned} arrays, and the reference {wanted}")

    def _runs(self, expected: Output, values: Values, dtype: str) -> list[tuple[Output, Output]]:
        runs = [(expected, self._exactly(values) or expected)]
        for moved in self._moved(values, dtype, 2):
            narrow = self._answer(moved)
            runs.append((narrow, self._exactly(moved) or narrow))
        return runs if self.kind != "stateful" else runs[:1] * 2

    def _moved(self, values: Values, dtype: str, times: int) -> Iterator[Values]:
        """The floats among the values, each moved up or down by one rounding."""
        assert self._inputs
        draw, epsilon = np.random.default_rng(0), FLOATS[dtype].epsilon
        for _ in range(times):
            moved = [
                a * (1 + epsilon * draw.choice([-1.0, 1.0], a.shape)) if a.dtype.kind == "f" else a for a in values
            ]
            self._inputs.refill([np.asarray(each) for each in moved])
            yield [np.array(each) for each in self._inputs.read()]  # as they were rounded

    def _allowance(self, expected: Output, index: int, calls: int = 1) -> Allowance:
        task = self._backend.task
        # A GPU sums float8 with about as few bits as TF32 has.
        tf32 = (task.tf32 or task.dtype == "float8_e4m3") and not self._backend.on_cpu
        dtype = task.dtype if task.dtype in FLOATS else "float32"
        if self._inputs is None:  # nothing is known of its sums
            usual = Allowance(dtype, compare.usual_tolerance(dtype, tf32) * calls)
        else:
            dtypes = [each for each in self._inputs.dtypes if each in FLOATS] or [dtype]
            largest = max((int(np.prod(tuple(each.shape))) for each in self._inputs.arrays), default=1)
            usual = Allowance.usual(
                dtypes, expected.dtypes[index], tf32, largest // max(expected.arrays[index].size, 1)
            )
        return usual if self._tolerance is None else Allowance(usual.dtype, self._tolerance * calls)


def check_outputs(
    request: CheckOutputs, workload: UserWorkload, backend: Backend, context: Context, descriptor: int
) -> dict[str, Any]:
    """Compares the outputs in the shared file with the job's reference, or under `ab` with the job's own function."""
    job, reply = request.job, dict[str, Any]()
    set_up = SetUp(job.task, backend, context, workload.args)
    make = functools.partial(workload.candidate_operation if request.is_side else workload.reference_operation, set_up)
    is_own = not request.is_side and job.declared.check == OWN_RUN
    with open(descriptor, "r+b") as file:
        outputs = [Output.load(file, saved) for saved in request.outputs]
        checker, own = ReferenceChecker(make, backend, request.tolerance, is_own), None
        try:
            own = checker.begin(outputs[0])
            reply["error"] = max(filter(None, (_checked(checker, output) for output in outputs)), default=0.0)
            if request.slopes:
                own = None  # the reference's own gradients are no excuse
                reply["error"] = max(reply["error"], checker.check_slopes(outputs[0]))
        except Uncheckable as why:
            reply["unchecked"] = str(why)
        except WrongOutput as wrong:
            reply |= {"wrong": str(wrong), "own": own and own.save(file)}
            if request.modes_differ and checker.is_random():
                reply = {"unchecked": "it draws random numbers, which a compiler draws differently"}
    if request.first and workload.counts_flops and not (request.is_side and job.task.mode == "compiled"):
        with contextlib.suppress(Exception):
            if checker.operation.prepare:
                checker.operation.prepare()
            reply["flops"] = backend.count_flops(checker.operation.run)
    return {**reply, "reference_kind": checker.kind, "reference_time_s": checker.time_s}


def _checked(checker: ReferenceChecker, output: Output) -> float | None:
    try:
        return checker.check(output)
    except WrongOutput as wrong:
        if output.call == 1:
            raise
        when = "on new values in the same buffers" if output.draw else f"in iteration {output.call:,}"
        raise WrongOutput(f"right in its first iteration, but {when} {wrong}") from None
