"""What a ratio of two times, with its interval, allows one to say."""

from __future__ import annotations

import math
from statistics import median

from runner.core.statistics import Estimate, geometric_mean

VERDICTS = ("slower", "faster", "same", "inconclusive", "broken", "missing")

# Looking at the data after every pair would find a difference sooner or later. So there are few looks, and their
# chances of a false alarm add up to 5%.
LOOKS = (6, 9, 13, 19, 28, 42)
LOOK_ALPHA = 0.005
LAST_ALPHA = 0.05 - len(LOOKS) * LOOK_ALPHA
DISTURBED = 0.02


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


def unmeasured(a: str | None, b: str | None, live: bool) -> str:
    """The verdict where there is no ratio, from the statuses. A stored sweep may have failed for its own reasons."""
    return "broken" if b == "wrong" or (b == "failed" and (live or a == "ok")) else "missing"


def is_disturbed(a: list[float], b: list[float], turns: int) -> bool:
    """Whether the machine changed speed within a pair, leaving one side's median at each: the turns then disagree."""
    if min(len(a), len(b)) < turns or min(*a, *b) <= 0:
        return False

    def during(samples: list[float], turn: int) -> float:
        return median(samples[len(samples) * turn // turns : len(samples) * (turn + 1) // turns])

    by_turn = median(during(b, turn) / during(a, turn) for turn in range(turns))
    return abs(math.log(median(b) / median(a) / by_turn)) > DISTURBED


def settled_ratio(ratios: list[float], threshold: float, out_of_time: bool) -> Estimate | None:
    """The ratio of the pairs so far, or None if another pair is to be taken."""
    if out_of_time and len(ratios) >= 3:
        return geometric_mean(ratios, LAST_ALPHA if len(ratios) > LOOKS[0] else 0.05)
    if len(ratios) in LOOKS and verdict(early := geometric_mean(ratios, LOOK_ALPHA), threshold) != "inconclusive":
        return early
    return None
