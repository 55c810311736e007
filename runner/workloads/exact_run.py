"""Holds a workload's output and gradients against its own step in float64 NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runner.backends.base import Array, Backend
from runner.backends.live import one_blas_thread
from runner.check import compare
from runner.check.gradients import FiniteDifferences
from runner.core.dtypes import FLOATS
from runner.core.errors import Uncheckable, WrongOutput
from runner.core.inputs import Values, flat_rows
from runner.core.nesting import leaves
from runner.workloads.passes import Outcome, Passes

DIFFERENCES = 4  # a check of gradients gets this much less of the output, since it computes that many times over


@dataclass
class ExactRun:
    backend: Backend
    inputs: dict[str, Values]
    step: Callable[..., np.ndarray]  # takes the rows that are sampled, and then the inputs
    rowwise: tuple[str, ...]
    axis: int  # of the rows
    flops: int
    roundings: float
    depth: int

    def check_output(self, output: Array) -> float:
        task, dtype = self.backend.task, self.backend.task.dtype
        rows = self._rows(tuple(output.shape), 1)
        with one_blas_thread():  # others would spin for longer than they save, and the next round waits for them
            expected = np.asarray(self.step(rows, *self._exact(rows).values()))
        if dtype in FLOATS:
            limit = self._limit(self.roundings, self.depth)
            slack = FLOATS[dtype].smallest * FLOATS[dtype].epsilon * self.roundings  # the steps of what underflows
        else:  # products of 8 bits are exact, and a GPU sums those of float8 with fewer bits than it returns
            dtype, slack = self.backend.live.dtype(output), 0
            limit = 0 if task.dtype == "int8" else compare.tolerance(dtype, self.roundings, self.depth, tf32=True)
        return compare.check_close(self._read(output, rows), expected, limit, limit * compare.MEAN_SHARE, slack)

    def check_gradients(self, outcome: Outcome, passes: Passes) -> float:
        (output,), gradients = outcome
        error, shape, (weights,) = self.check_output(output), tuple(output.shape), passes.cotangent_values
        if (rows := self._rows(shape, DIFFERENCES)) is not None:
            # A weight's gradient sums over all rows. So it is run once more, with the other rows counting for nothing.
            rows = np.unique(rows)
            only = weights.stored()
            np.moveaxis(only, self.axis, 0)[np.setdiff1d(np.arange(shape[self.axis]), rows)] = 0
            gradients = passes.gradients_for([self.backend.array(replace(weights, tile=only.reshape(-1)))])
        exact = self._exact(rows)
        names = [list(exact)[place] for place in passes.autograd.wanted]
        differences = FiniteDifferences(
            lambda values: [self.step(rows, *(exact | dict(zip(names, values, strict=True))).values())],
            [exact[name] for name in names],
            [weights.exact(rows, self.axis)],
            [
                self._read(each, rows if name in self.rowwise else None)
                for name, each in zip(names, gradients, strict=True)
            ],
            names,
            self.backend.task.dtype,
            self._limit(self.roundings + 4, self.depth + max(shape, default=1)),
        )
        return max(error, differences.check())

    def _rows(self, shape: tuple[int, ...], times: int) -> np.ndarray | None:
        if not self.rowwise:
            return None
        count = self.inputs[self.rowwise[0]].shape[self.axis]
        if shape[self.axis : self.axis + 1] != (count,):
            raise WrongOutput(f"the output has shape {shape}, where {count} rows are expected")
        return compare.sample_rows(count, math.prod(shape), times * self.flops, self.backend.task.seed)

    def _exact(self, rows: np.ndarray | None) -> dict[str, np.ndarray]:
        return {
            name: each.exact(rows if name in self.rowwise else None, self.axis) for name, each in self.inputs.items()
        }

    def _read(self, array: Array, rows: np.ndarray | None) -> np.ndarray:
        if rows is None or not self.axis:
            return self.backend.to_numpy(array, rows)
        shape, after = tuple(array.shape), tuple(array.shape)[self.axis + 1 :]
        read = self.backend.to_numpy(array.reshape((-1, *after)), flat_rows(shape, rows, self.axis))
        return read.reshape(*shape[: self.axis], len(rows), *after)

    def _limit(self, roundings: float, depth: int) -> float:
        task = self.backend.task
        limit = compare.tolerance(task.dtype, roundings, depth, task.tf32 and not self.backend.on_cpu)
        if limit > compare.USELESS:
            raise Uncheckable(f"rounding alone may change the output by {limit:.0%}. Use a wider dtype to check it.")
        return limit


class Rechecks:
    """Checks the first output that it is given, and holds the later ones against that: whole, and on the device."""

    def __init__(self, check: Callable[[Any], object], backend: Backend) -> None:
        self._check, self._backend, self._first = check, backend, list[Array]()

    def __call__(self, output: Any) -> None:
        live, task = self._backend.live, self._backend.task
        if not self._first:
            self._first = [live.clone(each) if self._backend.is_array(each) else each for each in leaves(output)]
            self._check(output)
            return
        for now, first in zip(leaves(output), self._first, strict=True):
            if not live.equal(now, first):  # a kernel may sum in another order each time
                limit = compare.usual_tolerance(task.dtype if task.dtype in FLOATS else "float32")
                compare.check_close(live.read(now), live.read(first), limit)
