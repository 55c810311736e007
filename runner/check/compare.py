"""Is an output right? Numbers are held against a float64 reference, copies byte for byte."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from runner.core.dtypes import DTYPES
from runner.core.errors import WrongOutput
from runner.core.inputs import Values, generator

TF32_EPSILON = 2.0**-10

# An output within both budgets is checked whole.
FLOP_BUDGET = 2**31
ELEMENT_BUDGET = 2**21
MANY = 256  # elements, for their mean error to be telling
MEAN_SHARE = 1 / 6  # of the largest error allowed
USELESS = 0.3  # with this much allowed, a check proves nothing
CHUNK = 2**16  # elements compared at a time: the temporaries stay in cache


def tolerance(dtype: str, roundings: float, depth: int, tf32: bool = False) -> float:
    """The largest error of an honest result that was rounded so many times and summed over `depth` terms.

    Errors of a sum grow with the root of its length. Half types are summed in float32 by every framework.
    """
    epsilon = DTYPES[dtype].epsilon
    rounding = TF32_EPSILON * 2 if tf32 and depth > 1 and dtype == "float32" else epsilon
    return rounding * (1 + roundings) + min(epsilon, DTYPES["float32"].epsilon) * 4 * math.sqrt(depth - 1)


def usual_tolerance(dtype: str, tf32: bool = False) -> float:
    """For a user's function, of whose sums nothing is known."""
    return tolerance(dtype, 8, 4096, tf32)


def identical(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    """Bit for bit, and a piece at a time, so that nothing as large as they are is allocated."""
    if [(each.shape, each.dtype) for each in first] != [(each.shape, each.dtype) for each in second]:
        return False
    flat = [(a.reshape(-1), b.reshape(-1)) for a, b in zip(first, second, strict=True)]
    pieces = ((a[at : at + CHUNK], b[at : at + CHUNK]) for a, b in flat for at in range(0, a.size, CHUNK))
    return all(a.tobytes() == b.tobytes() for a, b in pieces)


def check_all(actual: list[np.ndarray], expected: list[np.ndarray], limit: float) -> float:
    if len(actual) != len(expected):
        raise WrongOutput(f"the output has {len(actual)} arrays, and the reference {len(expected)}")
    return max(check_close(a, b, limit) for a, b in zip(actual, expected, strict=True))


def sample_rows(rows: int, elements: int, flops: float, seed: int) -> np.ndarray | None:
    """The rows to check, or None for all: the first, the last, and a random one from each of equal bands."""
    share = min(FLOP_BUDGET / max(flops, 1), ELEMENT_BUDGET / max(elements, 1))
    bands = min(max(4, int(rows * share)), 2**18)
    if share >= 1 or bands + 2 >= rows:
        return None
    picks = (np.arange(bands) + generator(seed, "rows").random(bands)) * (rows / bands)
    return np.concatenate([[0], np.minimum(picks.astype(np.int64), rows - 1), [rows - 1]])


def check_close(
    actual: np.ndarray,
    expected: np.ndarray,
    limit: float,
    mean_limit: float = math.inf,
    slack: float | np.ndarray = 0.0,
    scale: float = 0.0,
) -> float:
    """The largest error of an element, relative to its expected size plus the typical one.

    Roundings scatter, so their mean is far below their worst. `mean_limit` catches what is a little off everywhere.
    `slack` is a difference that counts for nothing, and `scale` the least that the typical size is taken to be.
    """
    if actual.shape != expected.shape:
        raise WrongOutput(f"the output has shape {actual.shape}, and the reference {expected.shape}")
    kinds = {actual.dtype.kind, expected.dtype.kind}
    if not kinds & set("fc") or not kinds <= set("fcbiu"):
        if differing := int(np.count_nonzero(actual != expected)):
            raise WrongOutput(f"{differing:,} of {actual.size:,} values differ from the reference")
        return 0.0
    actual, expected = actual.reshape(-1), expected.reshape(-1).astype(np.result_type(expected, np.float64), copy=False)
    worst, where, total = 0.0, 0, 0.0
    with np.errstate(all="ignore"):
        typical = max(typical_size(expected), scale)
        slack = np.broadcast_to(np.ravel(slack), expected.shape)
        for start in range(0, actual.size, CHUNK):
            got, wanted = actual[start : start + CHUNK], expected[start : start + CHUNK]
            errors = np.maximum(np.abs(got - wanted) - slack[start : start + CHUNK], 0) / (np.abs(wanted) + typical)
            if not np.isfinite(errors.max()):  # an infinity or NaN is right only where the reference has the same
                agree = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
                errors = np.where(np.isfinite(errors), errors, np.where(agree, 0.0, np.inf))
            total += float(errors.sum())
            if errors[place := int(errors.argmax())] > worst:
                worst, where = float(errors[place]), start + place
    if worst > limit:
        by = f"is off by {worst:.2g} where {limit:.2g} is allowed" if worst < 1e6 else "is beyond what is allowed"
        raise WrongOutput(f"the output {by}: {actual[where]:.8g} for {expected[where]:.8g}")
    if actual.size >= MANY and (mean := total / actual.size) > mean_limit:
        raise WrongOutput(f"the output is off by {mean:.2g} on average where {mean_limit:.2g} is allowed")
    return worst


def typical_size(values: np.ndarray) -> float:
    """The root mean square of the finite values, but no more than a few medians: outliers must excuse nothing.

    A value counts once however often it occurs, or a mask of -1e9 would be typical.
    """
    sizes = np.abs(values[:: values.size // 4096 | 1])
    sizes = np.unique(sizes[np.isfinite(sizes) & (sizes > 0)])
    if not sizes.size:
        return float(np.finfo(np.float64).tiny)
    return float(min(np.sqrt(np.mean(sizes**2)), 4 * sizes[(sizes.size - 1) // 2]))


@dataclass(frozen=True)
class Mismatch:
    offset: int  # of the first byte that differs
    bytes: int  # how many differ


def compare_bytes(actual: np.ndarray, expected: Values) -> Mismatch | None:
    """Every byte, a tile at a time, so that nothing as large as the buffer is allocated."""
    if actual.size != expected.count:
        raise WrongOutput(f"the copy has {actual.size:,} bytes for {expected.count:,}")
    tile = np.tile(expected.tile, 4) if expected.count > expected.tile.size else expected.tile
    whole, first, count = tile.tobytes(), None, 0
    for start in range(0, actual.size, tile.size):
        part = actual[start : start + tile.size]
        if not whole.startswith(part.data):
            differing = np.flatnonzero(part != tile[: part.size])
            first = start + int(differing[0]) if first is None else first
            count += differing.size
    return None if first is None else Mismatch(first, count)


def check_bytes(actual: np.ndarray, expected: Values, what: str) -> None:
    if found := compare_bytes(actual, expected):
        raise WrongOutput(f"{found.bytes:,} of {actual.size:,} bytes of {what} differ, the first at {found.offset:,}")
