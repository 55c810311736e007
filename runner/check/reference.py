"""What the checker needs to know of a reference, and the reruns that it may ask for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from runner.check.arrays import CHUNK, Chunked, typical_size
from runner.check.output import Output
from runner.check.tolerance import Tolerance, narrowest_float
from runner.core.dtypes import FLOATS
from runner.core.errors import NoRoom

RERUN_ELEMENTS = 2**26  # optional reruns stop when they have handled about this many elements


@dataclass(frozen=True)
class Change:
    """Says how a rerun differs from the reference's ordinary run."""

    float64: bool = False  # the floats among its inputs and parameters are converted to float64
    reach: float = 0.0  # each of them is moved up or down by this share of its size. A negative one reverses the moves
    seed: int = 0  # chooses the directions

    def values_for(self, array: Chunked, number: int) -> np.ndarray:
        """Returns a new array with what the rerun is to have in its input or parameter with this number."""
        is_widened = self.float64 and self.reach and array.is_float  # otherwise the framework converts the values
        values = np.empty(
            array.size, np.result_type(array.numpy_dtype, np.float64) if is_widened else array.numpy_dtype
        )
        draw = np.random.default_rng([self.seed, number]) if self.reach and is_movable(array) else None
        signs = draw.choice(np.array([-1, 1], np.float32), 2 * min(CHUNK, array.size)) if draw else np.zeros(0)
        for start, stop in array.spans():
            values[start:stop] = chunk = array.read(start, stop)
            if draw:
                offset = draw.integers(signs.size // 2)
                moves = chunk * (self.reach * signs[offset : offset + chunk.size])
                np.add(values[start:stop], moves, out=values[start:stop], where=np.isfinite(moves))
        return values.reshape(array.shape)


FLOAT64 = Change(float64=True)


class Scale(NamedTuple):
    typical: float  # the size of the values in the largest-valued input
    of_sum: float  # the size of a sum over a whole input, with random signs


@dataclass
class Reference:
    """Describes one call of the reference."""

    output: Output
    dtype: str  # the work is taken to be done in this if no input is a float
    inputs: list[Chunked] = field(default_factory=list)  # as they were before the call
    writable: list[int] = field(default_factory=list)  # the input behind each array of `Output.written`
    # Makes the same call again with a change. It may raise anything, or return None if it cannot make that change.
    rerun: Callable[[Change], Output | None] | None = None
    keep: Callable[[Chunked], Chunked] = Chunked.copied  # preserves an array beyond the next call
    tf32: bool = False
    tolerance: float | None = None  # the user's limit, which replaces all that would be worked out
    calls: int = 1  # the output has gathered the errors of this many calls
    float64_error: str = ""  # why the run in float64 could not be made
    _kept: dict[Change, Output | None] = field(default_factory=dict)

    def run(self, change: Change) -> Output | None:
        """Returns the output of a rerun, or None if there is none. It lasts only until the next rerun."""
        if change in self._kept or self.rerun is None:
            return self._kept.get(change)
        try:
            return self.rerun(change)
        except Exception as error:
            if change.float64:
                self.float64_error = str(error) if isinstance(error, NoRoom) else type(error).__name__
            return None

    def kept(self, change: Change) -> Output | None:
        """Returns the output of a rerun that is made only once."""
        if change not in self._kept:
            output = self.run(change)
            self._kept[change] = output and output.mapped(self.keep)
        return self._kept[change]

    def rerun_of(self, expected: Chunked, change: Change) -> Chunked | None:
        """Returns the array that a kept rerun has in place of this one of the ordinary output."""
        output = self.kept(change)
        run = output.named(expected.name) if output else None
        return run if run and tuple(run.shape) == tuple(expected.shape) else None

    def dtype_for(self, expected: Chunked) -> str:
        """Returns the type that an array is computed in. The candidate's own output has no say, or it could widen its
        tolerance by returning a narrower type."""
        given = narrowest_float([array.dtype for array in self.inputs]) or self.dtype
        return narrowest_float([given, expected.dtype]) or given

    def tolerance_for(self, expected: Chunked, strict: bool) -> Tolerance:
        """A `strict` one is for an array whose miss can be put to reruns."""
        dtype = self.dtype_for(expected)
        if self.tolerance is not None:
            return Tolerance(self.tolerance * self.calls, slack=FLOATS[dtype].smallest)
        depth = max((array.size for array in self.inputs), default=0) // max(expected.size, 1)
        usual = Tolerance.usual(dtype, expected.dtype, self.tf32, depth, strict)
        # Nothing is known of code that keeps its inputs to itself, so only its largest error counts.
        return usual if self.inputs else Tolerance(usual.limit * self.calls, slack=usual.slack)

    @cached_property
    def affordable_runs(self) -> int:
        """This goes by sizes and not by the clock, so that a verdict does not depend on the machine's speed."""
        return RERUN_ELEMENTS // max(1, sum(array.size for array in (*self.inputs, *self.output.arrays)))

    @cached_property
    def input_scale(self) -> Scale:
        sizes = [(typical_size(array), array.size) for array in self.inputs if array.is_float]
        of_sum = max((typical * count**0.5 for typical, count in sizes), default=0.0)
        return Scale(max(sizes, default=(0.0, 0))[0], of_sum)


def is_movable(array: Chunked) -> bool:
    """Floats that are all whole numbers are exact, and code may rely on that, as in `mask == 1`."""
    return narrowest_float([array.dtype]) is not None and not np.all(array.sample == np.round(array.sample))
