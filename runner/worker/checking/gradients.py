"""Sets finite differences up for the user's code: it moves the reference's variables, and runs its forward pass."""

from __future__ import annotations

import numpy as np

from runner.check.arrays import Chunked
from runner.check.finite_differences import Arrays, FiniteDifferences
from runner.check.reference import Change
from runner.workloads.user.base import UserOperation


def check_slopes(
    operation: UserOperation,
    given: list[Chunked],
    gradients: list[Chunked],
    dtype: str,
    limit: float,
    outputs: list[Chunked],
) -> float:
    """`operation` gets the `given` inputs, and is spoilt. `dtype` is the one that the gradients were computed in.

    `outputs` are those of the operation on these inputs, or are empty if they are not known.
    """
    inputs, passes = operation.inputs, operation.passes
    assert inputs and passes
    autograd, live, count = passes.autograd, passes.backend.live, len(passes.autograd.wanted)
    inputs.refill(Change().values_for(array, 0) for array in given)

    def read(arrays: list[object]) -> Arrays:
        return [np.array(live.read(array), np.float64) for array in arrays]

    def forward(values: Arrays) -> Arrays:
        """Writes only the variables that have moved since the last call."""
        if any(new is not old for new, old in zip(values[:count], current, strict=False)):
            moved = {id(inputs.arrays[place]): np.asarray(x) for place, x in zip(autograd.wanted, values, strict=False)}
            inputs.refill([moved.get(id(array), array) for array in inputs.arrays])
        for parameter, new, old in zip(autograd.parameters.values(), values[count:], current[count:], strict=True):
            if new is not old:
                live.write(parameter, np.asarray(new))
        current[:] = values
        operation.seed()
        return read(autograd.call(autograd.step, passes.arrays))

    current = read(autograd.variables(passes.arrays))
    cotangents, claimed = [values.exact() for values in passes.cotangent_values], [g.whole() for g in gradients]
    known = (current.copy(), cotangents, claimed, operation.variable_names, dtype, limit, autograd.fixed_rows())
    return FiniteDifferences(forward, *known, [output.whole() for output in outputs]).check()
