"""Intervals across rounds. Times vary by factors, so all of it is done on their logarithms."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

# Stopping once the rounds agree favours those that agree by luck, and a plain 95% interval then covers 90%. These make
# up for it with the fewest extra rounds, by simulation: tests/test_timing.py holds them to it.
STOP_ALPHA, REPORT_ALPHA, FLOOR_FROM = 0.04, 0.032, 5


@dataclass(frozen=True)
class Estimate:
    value: float
    lo: float | None = None  # there is no interval from one round
    hi: float | None = None


def geometric_mean(values: Sequence[float], alpha: float = 0.05) -> Estimate:
    if len(values) < 2:
        return Estimate(values[0])
    mean, error = _mean_and_error(values)
    return around(mean, t_quantile(len(values) - 1, alpha) * error)


def is_precise(values: Sequence[float], precision: float) -> bool:
    """Whether three or more rounds are enough. It gives up a degree of freedom, which bites when they are few."""
    quantile = max(t_quantile(len(values) - 2, STOP_ALPHA), t_quantile(len(values) - 1, REPORT_ALPHA))
    return quantile * _mean_and_error(values)[1] <= math.log1p(precision)


def sequential_mean(values: Sequence[float], precision: float) -> Estimate:
    """The 95% interval of rounds that `is_precise` was asked about. Those that came late to it claim no more."""
    mean, error = _mean_and_error(values)
    floor = math.log1p(precision) if len(values) >= FLOOR_FROM else 0
    return around(mean, max(t_quantile(len(values) - 1, REPORT_ALPHA) * error, floor))


def _mean_and_error(values: Sequence[float]) -> tuple[float, float]:
    logs = [math.log(value) for value in values]
    mean = fmean(logs)
    return mean, math.sqrt(math.fsum((each - mean) ** 2 for each in logs) / (len(logs) - 1) / len(logs))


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


@functools.lru_cache(1024)
def t_quantile(freedom: float, alpha: float) -> float:
    from scipy.special import stdtrit  # scipy.stats takes five times as long to import

    return float(stdtrit(freedom, 1 - alpha / 2))
