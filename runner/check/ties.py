"""Excuses the elements in which a right function may differ wholly from the reference.

Where values tie, top-k and sort may pick either index. And a value that lies on a boundary may be rounded either way,
or fall on either side of a threshold.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

import numpy as np

from runner.check.arrays import CHUNK, Chunked, typical_size
from runner.check.compare import Difference, compare
from runner.check.gradients import rounding_reach
from runner.check.pairs import Pair
from runner.check.reference import FLOAT64, Change, Reference
from runner.core.dtypes import FLOATS

TIED_SHARE = 0.1  # if more of an array than this differs, that is not put down to chance ties
PATIENCE = 24  # the search ends after this many reruns in a row have excused nothing, or fewer if they are large
NUDGE = 1e-12  # a move in float64 that is far below any rounding of a narrower type


def point_at_equal_values(actual: Chunked, expected: Chunked, source: Chunked, values: Chunked | None) -> bool:
    """Says whether both arrays hold indices into `source`, and pick equal values from it without picking one twice.

    `values` is the reference's array of the picked values, if it returns one. Without that, the reference's indices
    must pick the largest or the smallest values, which shows that it is `source` that they rank.
    """
    if actual.numpy_dtype.kind not in "iu" or source.numpy_dtype.kind not in "fiu" or not source.size:
        return False
    if values is None and np.unique(source.sample).size <= 2:  # in a mask, nearly any index would do
        return False
    for axis in reversed(range(len(source.shape))):
        before, after = tuple(source.shape[:axis]), tuple(source.shape[axis + 1 :])
        shape = tuple(actual.shape)
        fits = shape == (*before, *after) or (shape[:axis], shape[axis + 1 :]) == (before, after)
        if fits and _agree_along(actual, expected, source, values, math.prod(before), math.prod(after)):
            return True
    return False


def _agree_along(
    actual: Chunked, expected: Chunked, source: Chunked, values: Chunked | None, outer: int, inner: int
) -> bool:
    """Treats each array as having the shape (outer, n, inner), with the indices running along its middle axis."""
    step = max(1, CHUNK * outer // source.size)
    for start in range(0, outer, step):

        def read(array: Chunked, start: int = start) -> np.ndarray:
            length, stop = array.size // outer, min(start + step, outer)
            return array.read(start * length, stop * length).reshape(stop - start, -1, inner)

        pool, ours, theirs = read(source), read(actual), read(expected)
        if min(ours.min(), theirs.min()) < 0 or max(ours.max(), theirs.max()) >= pool.shape[1] or _repeats(ours, 1):
            return False
        picked, count = np.take_along_axis(pool, theirs, 1), theirs.shape[1]
        if values is None:
            ranked, ours_ranked = np.sort(pool, 1), np.sort(picked, 1)
            is_ranking = any(np.array_equal(ours_ranked, end) for end in (ranked[:, :count], ranked[:, -count:]))
        else:
            is_ranking = np.array_equal(picked, read(values))
        if not (is_ranking and np.array_equal(np.take_along_axis(pool, ours, 1), picked)):
            return False
    return True


def is_tied(difference: Difference, picked: list[Pair], reference: Reference) -> bool:
    """Says whether the reference gives each element that differs too, in some run on inputs that have moved.

    If the array holds indices, `picked` are the arrays that may hold the values which they pick.
    """
    actual, expected = difference.actual, difference.expected
    if not difference.positions or actual.numpy_dtype.kind not in "fiub":
        return False
    ours, theirs = next((pair for pair in picked if _is_ranked(pair[1])), (None, None))
    if _repeats(actual.whole(), -1) if theirs else difference.count > max(1, TIED_SHARE * actual.size):
        return False
    left = _OpenTies(difference, ours, reference.tolerance_for(theirs or expected, strict=True).limit)
    left.excuse(expected, theirs)
    if theirs:
        left.excuse_ties_at_the_cut(theirs)
    patience, fruitless = min(PATIENCE, max(reference.affordable_runs, 1 if actual.is_float else 4)), 0
    dtype = reference.dtype_for(expected)
    # A sum in another order may be off by many roundings, so every other run moves further.
    for seed, reach in enumerate(itertools.cycle([FLOATS[dtype].epsilon, rounding_reach(dtype) / 2])):
        if not left.positions.size or fruitless >= patience or not (run := reference.run(Change(False, reach, seed))):
            break
        fruitless = 0 if left.excuse(run.named(expected.name), theirs and run.named(theirs.name)) else fruitless + 1
    return not left.positions.size


def decides_a_boundary_otherwise(actual: Chunked, expected: Chunked, reference: Reference) -> bool:
    """Says whether the candidate differs for inputs that lie exactly on a boundary, as `>=` for `>` does.

    It does if it has a value that the reference jumps to when its inputs move by almost nothing. That counts only if
    rounding moves none of the reference's own elements across a boundary. Nor does it count for integers, since an
    index of equal values is right whichever it is.
    """
    tolerance, typical = reference.tolerance_for(expected, strict=True), typical_size(expected)
    exact = reference.rerun_of(expected, FLOAT64) if actual.numpy_dtype.kind in "fb" else None
    if not exact or compare(exact, expected, tolerance, quick=True):
        return False
    for nudged in filter(None, (reference.rerun_of(expected, Change(True, reach)) for reach in (NUDGE, -NUDGE))):
        for chunks in zip(actual.chunks(), exact.chunks(), nudged.chunks(), strict=True):
            got, wanted, other = (chunk.astype(float) for chunk in chunks)
            gaps = np.abs(got - wanted)
            if np.any((gaps > tolerance.limit * (np.abs(wanted) + typical)) & (np.abs(got - other) < gaps / 8)):
                return True
    return False


def _is_ranked(values: Chunked) -> bool:
    """Says whether each row is in order, as the values from top-k or sort are."""
    steps = np.diff(values.whole()) if values.is_float and values.shape and values.shape[-1] > 1 else np.array(np.nan)
    return bool(np.all(steps <= 0) or np.all(steps >= 0))


class _OpenTies:
    """The wrong elements of one array that no run of the reference has excused so far."""

    def __init__(self, difference: Difference, values: Chunked | None, limit: float) -> None:
        """If the array holds indices that rank each row, `values` are those that the candidate says they pick."""
        self._actual, self._expected, self._limit = difference.actual, difference.expected, limit
        self._values = values
        self.positions = np.concatenate(difference.positions)

    def excuse(self, run: Chunked | None, run_values: Chunked | None) -> bool:
        """Drops the elements that a run of the reference has too, and says whether there were any."""
        if not self.positions.size or run is None or tuple(run.shape) != tuple(self._actual.shape):
            return False
        got, wanted, other = (_at(array, self.positions) for array in (self._actual, self._expected, run))
        if self._values and run_values:
            excused = self._is_in_same_row(got, run, run_values)
        elif (
            self._actual.is_float
        ):  # the run must have jumped to the candidate's value, and not drifted a little nearer
            allowed = self._limit * (np.abs(other) + typical_size(self._expected))
            excused = (np.abs(got - other) <= allowed) & (np.abs(got - other) < np.abs(got - wanted) / 8)
        else:
            # A move in a half type is coarse, and may carry a rounded value past the candidate's, which is off by one.
            step, move = got.astype(np.int64) - wanted, other.astype(np.int64) - wanted
            excused = (got == other) | ((np.abs(step) == 1) & (step * move > 0))
        self.positions = self.positions[~excused]
        return bool(excused.any())

    def excuse_ties_at_the_cut(self, values: Chunked) -> None:
        """In a row of top-k that is full of ties, more of its last value may lie beyond it, and any is as good."""
        rows = values.whole().reshape(-1, values.shape[-1])
        is_full_of_ties = np.mean(np.diff(rows) == 0, axis=1, keepdims=True) > TIED_SHARE
        self.positions = self.positions[~((rows == rows[:, -1:]) & is_full_of_ties).reshape(-1)[self.positions]]

    def _is_in_same_row(self, got: np.ndarray, run: Chunked, run_values: Chunked) -> np.ndarray:
        """Says for each index whether the run has it anywhere in the same row, beside the same value."""
        assert self._values
        indices, length = run.read(0, run.size).astype(np.int64), run.shape[-1]
        span = int(max(indices.max(), got.max())) - int(min(indices.min(), got.min())) + 1
        keys, wanted = np.arange(run.size) // length * span + indices, self.positions // length * span + got
        order = np.argsort(keys)
        places = order[np.minimum(np.searchsorted(keys[order], wanted), run.size - 1)]
        ours, theirs = _at(self._values, self.positions), run_values.read(0, run.size)[places]
        is_near = np.abs(ours - theirs) <= self._limit * (np.abs(theirs) + typical_size(run_values))
        return (keys[places] == wanted) & is_near


def _at(array: Chunked, positions: np.ndarray) -> np.ndarray:
    """Reads the elements at these positions, which are in ascending order."""
    groups: Iterable[np.ndarray] = np.split(positions, np.flatnonzero(np.diff(positions // CHUNK)) + 1)
    return np.concatenate([array.read(int(group[0]), int(group[-1]) + 1)[group - group[0]] for group in groups])


def _repeats(indices: np.ndarray, axis: int) -> bool:
    """Says whether any index occurs twice along the axis."""
    return indices.ndim > 0 and bool(np.any(np.diff(np.sort(indices, axis), axis=axis) == 0))
