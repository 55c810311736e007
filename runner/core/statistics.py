"""Intervals across rounds. Times vary by factors, so all of it is done on their logarithms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance


@dataclass(frozen=True)
class Estimate:
    value: float
    lo: float | None = None  # there is no interval from one round
    hi: float | None = None

    @property
    def spread(self) -> float:
        """How far the interval reaches above the value, as a share of it."""
        return math.inf if self.hi is None else self.hi / self.value - 1


def geometric_mean(values: Sequence[float], alpha: float = 0.05) -> Estimate:
    logs = [math.log(value) for value in values]
    if len(logs) < 2:
        return Estimate(values[0])
    return around(fmean(logs), t_quantile(len(logs) - 1, alpha) * math.sqrt(variance(logs) / len(logs)))


def ratio_half_width(first: Sequence[float], second: Sequence[float], alpha: float = 0.05) -> float | None:
    """Of the interval for the log of the ratio of two independent geometric means, by Welch's method."""
    if min(len(first), len(second)) < 2:
        return None
    parts = [(variance(map(math.log, values)) / len(values), len(values) - 1) for values in (first, second)]
    total = sum(part for part, _ in parts)
    if total == 0:
        return 0.0
    freedom = total**2 / sum(part**2 / degrees for part, degrees in parts)
    return t_quantile(freedom, alpha) * math.sqrt(total)


def around(log_value: float, half_width: float) -> Estimate:
    half_width = min(half_width, 50.0)
    return Estimate(math.exp(log_value), math.exp(log_value - half_width), math.exp(log_value + half_width))


def t_quantile(freedom: float, alpha: float) -> float:
    from scipy.special import stdtrit  # scipy.stats takes five times as long to import

    return float(stdtrit(freedom, 1 - alpha / 2))
