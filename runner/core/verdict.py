"""What a ratio of two times, with its interval, allows one to say."""

from __future__ import annotations

from runner.core.statistics import Estimate

VERDICTS = ("slower", "faster", "same", "inconclusive", "broken", "missing")


def verdict(ratio: Estimate, threshold: float) -> str:
    """The threshold is a factor either way: 10% means beyond 1.1 or below 1 / 1.1, so swapping the sides mirrors it."""
    if ratio.lo is None or ratio.hi is None:
        return "inconclusive"
    upper, lower = 1 + threshold, 1 / (1 + threshold)
    if ratio.lo > 1 and ratio.value > upper:
        return "slower"
    if ratio.hi < 1 and ratio.value < lower:
        return "faster"
    return "same" if lower <= ratio.lo and ratio.hi <= upper else "inconclusive"
