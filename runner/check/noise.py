"""Widens a tolerance by what reruns of the reference show of its own rounding errors.

A rerun counts only where it agrees with the reference's ordinary run as rounding would explain. A reference that reads
its input through a `float*` runs in float64 without an error and returns garbage, which must excuse nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from runner.check.arrays import Chunked, typical_size
from runner.check.reference import Scale

FACTOR = 4  # an element may be off by this many times what the reference itself is
MOST = 0.9  # the share of the elements that a figure of the noise, or a rerun's agreement, must hold for
ROUGH = 0.25  # a rerun that differs by more than this share of most values is no longer the same result
EXPLAINED = 8  # in most elements, a float64 run may differ by this many times what the moved runs allow
TRUSTED = 0.01  # in the others it may differ by this share, as where a table of angles loses digits towards its end
WORST_FACTOR = 3  # any element may be off by this many times the worst error that the float64 run shows
RELATED = 0.5  # the least correlation between two runs that computed anything like the same
NOTHING = 1e-10  # of the inputs' size: what is left in float64 of a result that cancels

Read = Callable[[Chunked], np.ndarray]  # reads the same elements of whichever array it is given
_SAMPLE: Read = attrgetter("sample")


class Noise:
    """The rounding errors of one array of the reference's output."""

    def __init__(self, expected: Chunked, moved: list[Chunked], epsilon: float, limit: float, inputs: Scale) -> None:
        """`moved` are the reference's outputs on inputs that were moved by one rounding, whether they agree or not."""
        self._expected, self._epsilon, self._limit, self._inputs = expected, epsilon, limit, inputs
        self.moved = [run for run in moved if roughly_agree(run, expected, limit * inputs.typical)]
        self.exact: Chunked | None = None  # the float64 run, if it agrees
        self._fit()

    def add_exact(self, exact: Chunked) -> None:
        """Takes the reference's output in float64 as evidence too, if it is sound."""
        self._exact_within = self.typical, self._absolute, self._relative  # as the moved runs alone have them
        self.exact, swing = exact, self._swing(_SAMPLE)
        explained, trusted = (
            _share(self._trusted(_SAMPLE, swing, share)[1], exact, self._expected) for share in (0, TRUSTED)
        )
        self.exact = exact if explained >= 0.5 and trusted >= MOST else None
        self._fit()

    def allowance(self, read: Read) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns how far these elements may be off, and their float64 values if those are right answers too."""
        (errors, exact), sizes = self._errors(read), np.abs(read(self._expected))
        usual = FACTOR * np.maximum(errors, np.maximum(self._absolute, self._relative * sizes))
        return np.maximum(usual, WORST_FACTOR * self._worst * (sizes + self.typical)), exact

    def _fit(self) -> None:
        """Finds the size of the noise over the whole array, since two or three runs say little of any one element."""
        expected, (errors, exact) = _SAMPLE(self._expected), self._errors(_SAMPLE)
        sizes, self.typical = _finite(np.abs(expected)), typical_size(self._expected)
        large, nonzero = sizes >= self.typical, sizes > 0
        self._relative = _quantile(errors[large] / sizes[large], MOST)
        self._absolute = _quantile(np.maximum(errors - self._relative * sizes, 0), MOST)
        self.bias = FACTOR * _quantile(_gap(exact, expected)[nonzero] / sizes[nonzero], 0.5) if exact is not None else 0
        self.bias += 2 * max((_shift(_SAMPLE(run), expected) for run in self.moved), default=0)
        # Values that cancel keep the errors of their terms. So the typical size is that of the terms.
        of_terms = _quantile(np.maximum(errors - 4 * self._epsilon * sizes, 0), MOST) / self._epsilon
        self.typical = max(self.typical, min(of_terms, self._inputs.of_sum))
        own_errors = _gap(expected if exact is None else exact, expected) / (sizes + self.typical)
        self._worst = float(own_errors.max(where=own_errors <= TRUSTED, initial=0))
        left = _finite(np.abs(expected if exact is None else exact)).max()
        self.cancels = bool(self.moved) and left <= NOTHING * self._inputs.typical and errors.max() >= sizes.max() / 10
        if self.cancels:
            self.typical = max(self.typical, self._inputs.typical)

    def _errors(self, read: Read) -> tuple[np.ndarray, np.ndarray | None]:
        swing = self._swing(read)
        if self.exact is None:
            return swing, None
        exact = self._trusted(read, swing, TRUSTED)[0]
        # Moving an input is twice as far as rounding it, and the float64 run now shows the errors of the later steps.
        return np.maximum(swing / 2, _gap(exact, read(self._expected))), exact

    def _swing(self, read: Read) -> np.ndarray:
        expected = read(self._expected)
        return np.max([np.zeros(expected.shape), *(_gap(read(run), expected) for run in self.moved)], axis=0)

    def _trusted(self, read: Read, swing: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the float64 values, and which of them rounding explains or are within `share`. The others are
        replaced by the expected values."""
        assert self.exact
        expected, exact, (typical, absolute, relative) = read(self._expected), read(self.exact), self._exact_within
        sizes = np.abs(expected)
        usual = max(min(EXPLAINED * self._limit, ROUGH / 2), share) * (sizes + typical)
        explained = np.maximum(usual, EXPLAINED * np.maximum(swing, np.maximum(absolute, relative * sizes)))
        # Where the ordinary run has overflowed, a finite value is right too.
        agrees = (np.abs(exact - expected) <= explained) | np.isinf(expected) | (np.isnan(exact) & np.isnan(expected))
        return np.where(agrees, exact, expected), agrees


def roughly_agree(first: Chunked, second: Chunked, slack: float = 0.0) -> bool:
    """Says whether two runs gave recognisably the same result. A difference within `slack` counts as none."""
    if tuple(first.shape) != tuple(second.shape):
        return False
    ours, theirs = (array.sample.astype(np.result_type(array.sample, np.float64)) for array in (first, second))
    near = np.abs(ours - theirs) <= ROUGH * (np.abs(theirs) + typical_size(second)) + slack
    return _share(near | ~np.isfinite(theirs), first, second) >= MOST


def is_unrelated(rerun: Chunked, ordinary: Chunked) -> bool:
    """Says whether a rerun does not even rise and fall with an ordinary run whose values vary."""
    if tuple(rerun.shape) != tuple(ordinary.shape):
        return False
    ours, theirs = (array.sample.real.astype(float)[np.isfinite(ordinary.sample)] for array in (rerun, ordinary))
    return theirs.size > 1 and np.ptp(theirs) > 0 and not abs(np.corrcoef(ours, theirs)[0, 1]) >= RELATED


def _share(agrees: np.ndarray, first: Chunked, second: Chunked) -> float:
    """Returns the share of the sample that agrees. Zeros on both sides do not count, or a sparse array always would."""
    counts = (first.sample != 0) | (second.sample != 0)
    return float(agrees[counts].mean()) if counts.any() else 1.0


def _gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """An infinity or NaN says nothing of rounding, so it counts as no gap."""
    return _finite(np.abs(np.subtract(first, second, dtype=np.result_type(first, second, np.float64))))


def _shift(moved: np.ndarray, expected: np.ndarray) -> float:
    """Returns by what share a run is off the same way in most elements."""
    ratios = moved.real.astype(float) / expected.real - 1
    return abs(_quantile(ratios[np.isfinite(ratios)], 0.5))


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0).astype(np.float64, copy=False)


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.quantile(values, share)) if values.size else 0.0
