"""How far an honest output of the user's function may be from its reference's."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from runner.check import compare
from runner.core.dtypes import FLOATS
from runner.core.errors import WrongOutput

OWN_ERRORS = 4  # an element may be off by this many times what the reference itself is
NOTHING = 1e-10  # of the inputs' size: what is left in float64 of a result that cancels
TIED_SHARE = 0.1  # of an integer output: more than this is not put down to ties


@dataclass(frozen=True)
class Allowance:
    dtype: str  # that the work is done in
    limit: float
    mean_limit: float = math.inf
    bias_limit: float = math.inf  # for half types, whose `limit` is wide enough to hide a wrong constant

    @classmethod
    def usual(cls, dtypes: list[str], output_dtype: str, tf32: bool, depth: int = 0) -> Allowance:
        """For the narrowest of these types. `depth` is about how many input values go into one of the output."""
        dtype = max((each for each in (*dtypes, output_dtype) if each in FLOATS), key=lambda name: FLOATS[name].epsilon)
        limit = compare.tolerance(dtype, 8, max(4096, depth // 16), tf32)
        if eight_bits := re.match(r"float8_e\dm(\d)", output_dtype):  # one rounding the other way
            limit += 2.0 ** -int(eight_bits[1])
        is_half = FLOATS[dtype].epsilon > FLOATS["float32"].epsilon and not eight_bits
        return cls(dtype, limit, limit * compare.MEAN_SHARE, 2 * FLOATS[dtype].epsilon if is_half else math.inf)

    def tells_anything(self, expected: np.ndarray) -> bool:
        """Not if all of it is NaN or infinite, or has underflowed."""
        if expected.dtype.kind not in "fc":
            return expected.size > 0
        sizes = np.abs(expected[np.isfinite(expected)])
        return sizes.size > 0 and not 0 < sizes.max() < FLOATS[self.dtype].smallest

    def check(self, actual: np.ndarray, expected: np.ndarray, slack: np.ndarray | float = 0, scale: float = 0) -> float:
        slack = slack + FLOATS[self.dtype].smallest
        error = compare.check_close(actual, expected, self.limit, self.mean_limit, slack, scale)
        if self.bias_limit < math.inf and expected.dtype.kind == "f":
            _check_bias(actual, expected, self.bias_limit, max(scale, FLOATS[self.dtype].smallest))
        return error

    def check_allowing(
        self, actual: np.ndarray, runs: list[tuple[np.ndarray, np.ndarray]], input_size: float, is_own: bool
    ) -> float:
        """Allows for what the reference itself shows to be uncertain.

        Each of `runs` is its output in the task's dtype and in float64: first on the same inputs, and then on inputs
        moved by one rounding. If it `is_own`, the first of these is what is being checked, and excuses little.
        """
        (narrow, exact), *moved = runs
        if exact.dtype.kind not in "fc" or any(each.shape != actual.shape for run in runs for each in run):
            agrees = narrow.shape == exact.shape == actual.shape and not is_own
            return self.check(
                actual, np.where(actual == narrow, narrow, exact) if agrees else exact if is_own else narrow
            )
        epsilon, typical = FLOATS[self.dtype].epsilon, compare.typical_size(exact.reshape(-1))
        with np.errstate(all="ignore"):
            own = _largest([np.abs(rounded - wide) for rounded, wide in runs])
            swing = _largest([np.abs(wide - exact) for _, wide in moved])
            size = np.abs(np.nan_to_num(exact, posinf=0, neginf=0))

            def implied(errors: np.ndarray) -> float:
                """The size of the values whose rounding would leave these errors."""
                return float(np.quantile(np.maximum(errors - 4 * epsilon * size, 0), 0.9)) / epsilon

            scale = max(implied(swing), min(implied(own), 8 * typical) if is_own else implied(own))
            if size.max() <= NOTHING * input_size and swing.max() >= size.max() / 10:
                scale = max(scale, input_size)
            if is_own:
                return replace(self, bias_limit=math.inf).check(actual, exact, OWN_ERRORS * swing, scale)
            nearest = np.where((np.abs(actual - narrow) < np.abs(actual - exact)) | (actual == narrow), narrow, exact)
            nearest = np.where(np.isnan(actual) & np.isnan(narrow), narrow, nearest)
            own_bias = float(np.median(own[size > 0] / size[size > 0])) if size.any() else 0.0
        allowance = replace(self, bias_limit=self.bias_limit + OWN_ERRORS * own_bias)
        return allowance.check(actual, nearest, OWN_ERRORS * np.maximum(own, swing), scale)


def are_ties(actual: np.ndarray, expected: np.ndarray, others: Iterable[np.ndarray]) -> bool:
    """Whether the reference gives each integer that differs in one of its `others`, on inputs moved by a rounding."""
    if actual.shape != expected.shape or not {actual.dtype.kind, expected.dtype.kind} <= set("iu"):
        return False
    unexplained = actual != expected
    for other in others if unexplained.mean() <= TIED_SHARE else ():
        if other.shape == actual.shape and not (unexplained := unexplained & (actual != other)).any():
            return True
    return False


def _check_bias(actual: np.ndarray, expected: np.ndarray, limit: float, least: float) -> None:
    """Roundings scatter both ways, so three in four values are not all too large, or all too small."""
    got, wanted = (each.reshape(-1)[:: each.size // compare.CHUNK | 1] for each in (actual, expected))
    telling = np.isfinite(wanted) & (np.abs(wanted) > least)
    if telling.sum() >= compare.MANY:
        low, middle, high = np.quantile(got[telling].real / wanted[telling].astype(float) - 1, [0.25, 0.5, 0.75])
        if low > limit or high < -limit:
            raise WrongOutput(f"most of the output is off one way, by {middle:+.2g} where {limit:.2g} is allowed")


def _largest(errors: list[np.ndarray]) -> np.ndarray:
    return np.nan_to_num(np.array(errors, np.float64), posinf=0).max(0)
