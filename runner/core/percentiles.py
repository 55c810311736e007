"""Percentiles of the times of single calls.

A round may make millions of calls, so their times are kept as a histogram, whose bins are 0.2% wide.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterable

PERCENTILES = {"p50_s": 50, "p90_s": 90, "p99_s": 99}
CALLS_BEYOND = 5  # a percentile with fewer calls beyond it would depend on one or two stalls

_BINS_PER_E = 500
_SHORTEST_S = 1e-9  # a clock that did not tick has no logarithm

Histogram = list[list[float]]  # a [seconds, calls] pair for each bin that is not empty, shortest first


def histogram(times_s: Iterable[float]) -> Histogram:
    bins = Counter(round(_BINS_PER_E * math.log(max(time_s, _SHORTEST_S))) for time_s in times_s)
    return [[round(math.exp(number / _BINS_PER_E), 13), bins[number]] for number in sorted(bins)]


def added(histograms: Iterable[Histogram]) -> Histogram:
    total: dict[float, float] = {}
    for time_s, calls in itertools.chain.from_iterable(histograms):
        total[time_s] = total.get(time_s, 0) + calls
    return [[time_s, total[time_s]] for time_s in sorted(total)]


def percentiles(histograms: Iterable[Histogram]) -> dict[str, float]:
    """Returns, for each percentile that there are enough calls for, the time that so many calls did not exceed."""
    bins = added(histograms)
    calls_up_to = list(itertools.accumulate(calls for _, calls in bins))
    return {
        name: bins[bisect.bisect_left(calls_up_to, calls_up_to[-1] * percent / 100)][0]
        for name, percent in PERCENTILES.items()
        if bins and calls_up_to[-1] >= calls_needed([name])
    }


def calls_needed(metrics: Iterable[str]) -> int:
    """Returns how many calls give all the percentiles among these metrics: 500 for p99_s, and 0 if there is none."""
    percents = (PERCENTILES[name] for name in metrics if name in PERCENTILES)
    return max((math.ceil(100 * CALLS_BEYOND / (100 - percent)) for percent in percents), default=0)
