"""Holds the gradients of the user's code against the reference in float64, whose variables it moves."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from runner.check.gradients import DOUBTS, NOTHING, Arrays, FiniteDifferences, rms, rounding_reach
from runner.core.inputs import generator
from runner.workloads.user.base import UserOperation


class GradientChecker:
    def __init__(self, operation: UserOperation, inputs: Arrays, dtype: str) -> None:
        """`operation` is new, and is given these values of its inputs. `dtype` is the timed code's."""
        assert operation.passes and operation.inputs
        operation.inputs.refill(inputs)
        self._operation, self._inputs, self._passes, self._dtype = operation, operation.inputs, operation.passes, dtype
        self._autograd, self._live = self._passes.autograd, self._passes.backend.live
        self._values = self._now = self._read(self._autograd.variables(self._passes.arrays))
        positions = self._inputs.positions
        self._names = [*(f"input {positions[place]}" for place in self._autograd.wanted), *self._autograd.parameters]

    def name(self, index: int) -> str:
        return f"the gradient of {self._names[index]}"

    def check_slopes(self, gradients: Arrays, limit: float) -> float:
        """By finite differences, which owe nothing to the framework's autograd."""
        cotangents = [each.exact() for each in self._passes.cotangent_values]
        known = (self._values, cotangents, gradients, self._names, self._dtype, limit, self._autograd.fixed_rows())
        return FiniteDifferences(self._forward, *known).check()

    def is_near(self, index: int, actual: np.ndarray, limit: float, other: np.ndarray | None) -> bool:
        """Whether a gradient is right as a whole. Rounding may take a value across a kink, as of a ReLU, which changes
        some elements entirely. `other` is an honest one in the same dtype."""
        exact, ahead, behind = (each[index] for each in self._around)
        if actual.shape != exact.shape or not np.isfinite(actual).all():
            return False
        largest = max(map(rms, self._around[0]))
        allowed = limit * rms(exact) if rms(exact) > NOTHING * largest else math.sqrt(limit) * largest
        doubt = max(rms(ahead + behind - 2 * exact), 0 if other is None else rms(other - exact))
        return rms(actual - exact) <= allowed + DOUBTS / 2 * doubt

    @cached_property
    def _around(self) -> list[Arrays]:
        """The gradients here, and a little way off to either side."""
        draw, reach = generator(0, "kinks"), rounding_reach(self._dtype)
        moves = [reach * draw.standard_normal(each.shape) for each in self._values]
        found = []
        for sign in (0, 1, -1):
            self._move([each * (1 + sign * move) for each, move in zip(self._values, moves, strict=True)])
            found.append(self._read(self._passes.both()[1]))
        return found

    def _forward(self, values: Arrays) -> Arrays:
        self._move(values)
        return self._read(self._autograd.call(self._autograd.step, self._passes.arrays))

    def _move(self, values: Arrays) -> None:
        count, inputs = len(self._autograd.wanted), self._inputs
        moved = {id(inputs.arrays[place]): each for place, each in zip(self._autograd.wanted, values, strict=False)}
        if any(new is not old for new, old in zip(values[:count], self._now, strict=False)):
            inputs.refill([np.asarray(moved[id(each)]) if id(each) in moved else each for each in inputs.arrays])
        for parameter, new, old in zip(
            self._autograd.parameters.values(), values[count:], self._now[count:], strict=True
        ):
            if new is not old:
                self._live.write(parameter, np.asarray(new))
        self._now = values
        self._operation.seed()

    def _read(self, arrays: list[object]) -> Arrays:
        return [np.array(self._live.read(each), np.float64) for each in arrays]
