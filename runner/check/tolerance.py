"""How far a right output may be from the reference's, going by the dtype alone. noise.py may widen that."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from runner.core.dtypes import DTYPES, FLOATS

TF32_EPSILON = 2.0**-10
MEAN_SHARE = 1 / 6  # roundings scatter, so the mean error may be only this share of the largest that is allowed
USELESS = 0.3  # with this much error allowed, a check proves nothing
USUAL_ROUNDINGS, USUAL_DEPTH = 8, 4096  # these are assumed of the user's code, since nothing is known of its sums
STRICT_ROUNDINGS = 3  # this is assumed instead if reruns of the reference can show that more are needed
_COMPLEX = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}


@dataclass(frozen=True)
class Tolerance:
    """An element's error is its distance from the expected value, over that value's size plus the typical size."""

    limit: float  # for the largest error
    mean_limit: float = math.inf  # catches an output that is a little off everywhere
    bias_limit: float = math.inf  # catches one that is off the same way nearly everywhere
    slack: float = 0.0  # a distance that counts as none

    @classmethod
    def for_limit(cls, limit: float, slack: float = 0.0) -> Tolerance:
        return cls(limit, limit * MEAN_SHARE, slack=slack)

    @classmethod
    def usual(cls, dtype: str, output_dtype: str, tf32: bool, depth: int, strict: bool) -> Tolerance:
        """For the user's code, which works in `dtype`. About `depth` input values go into one element of the output."""
        epsilon, depth = FLOATS[dtype].epsilon, max(USUAL_DEPTH, depth // 16)
        eight_bits = re.match(r"float8_e\dm(\d)", output_dtype)
        last_rounding = 2.0 ** -int(eight_bits[1]) if eight_bits else 0.0
        usual, least = (error_limit(dtype, n, depth, tf32) + last_rounding for n in (USUAL_ROUNDINGS, STRICT_ROUNDINGS))
        is_half = FLOATS[dtype].item_bytes == 2 and not eight_bits  # its limit is wide enough to hide a wrong constant
        bias_limit = 2 * epsilon if is_half else math.inf
        return cls(least if strict and is_half else usual, usual * MEAN_SHARE, bias_limit, FLOATS[dtype].smallest)


def error_limit(dtype: str, roundings: float = USUAL_ROUNDINGS, depth: int = USUAL_DEPTH, tf32: bool = False) -> float:
    """Returns the largest error of a right result that was rounded so many times, and summed over `depth` terms.

    The error of a sum grows with the root of its length. Every framework sums half types in float32.
    """
    epsilon = DTYPES[dtype].epsilon
    rounding = TF32_EPSILON * 2 if tf32 and depth > 1 and dtype == "float32" else epsilon
    return rounding * (1 + roundings) + min(epsilon, DTYPES["float32"].epsilon) * 4 * math.sqrt(depth - 1)


def narrowest_float(dtypes: list[str]) -> str | None:
    """A complex type counts as the type of its parts."""
    floats = [name for dtype in dtypes if (name := _COMPLEX.get(dtype, dtype)) in FLOATS]
    return max(floats, key=lambda name: FLOATS[name].epsilon, default=None)
