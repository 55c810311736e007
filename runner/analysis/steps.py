"""Where a series of times has moved and stayed. All of it is on their logarithms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from runner.core.statistics import t_quantile

LASTING = 3  # points on either side of a step
FALSE_ALARM = 0.005  # for a whole series
SPIKE = 3.0  # deviations from the median of the five points around it
SPIKE_DENSITY = (3e-4, 2e-2)  # beside 1 for an ordinary point, of one that is far below and far above its level
LEAST_NOISE = 1e-3


def steps(times_s: Sequence[float], threshold: float) -> list[tuple[int, float]]:
    """Each step's first place, and the level from there over the level before."""
    logs = np.log(times_s)
    if len(logs) < 2 * LASTING:
        return []
    # From neighbours' differences, of which a step spoils one and a spike two.
    noise = max(float(np.median(np.abs(np.diff(logs)))) / 0.954, LEAST_NOISE)
    for _ in range(2):  # the levels then give a better one
        places = np.arange(len(logs))
        for _ in range(2):  # of several spikes close together, one may pass for the median at first
            places = places[~_spikes(logs[places], noise)] if len(places) >= 2 * LASTING else places
        if len(kept := logs[places]) < 2 * LASTING:
            return []
        cuts = _partition(kept, (t_quantile(len(kept) - 2, FALSE_ALARM / (len(kept) - 2 * LASTING + 1)) * noise) ** 2)
        parts = np.split(kept, cuts)
        noise = max(
            math.sqrt(sum(each.var() * len(each) for each in parts) / (len(kept) - 2 * len(cuts) - 1)), LEAST_NOISE
        )
    levels, ends = [float(np.median(each)) for each in parts], [0, *places[cuts].tolist(), len(logs)]
    found = []
    for number, (before, after) in enumerate(pairwise(levels), 1):
        ends[number] = ends[number - 1] + _likeliest(logs[ends[number - 1] : ends[number + 1]], before, after, noise)
        if abs(after - before) > max(math.log1p(threshold), noise):
            found.append((ends[number], math.exp(after - before)))
    return found


def _spikes(logs: np.ndarray, noise: float) -> np.ndarray:
    """A running median follows a step, and passes over one or two points that stand out."""
    middles = np.median(np.lib.stride_tricks.sliding_window_view(logs, 2 * LASTING - 1), axis=1)
    return np.abs(logs - np.pad(middles, LASTING - 1, "edge")) > SPIKE * noise


def _likeliest(logs: np.ndarray, before: float, after: float, noise: float) -> int:
    """The place that the step is most likely to be at or beside."""

    def fit(level: float) -> np.ndarray:
        gaps = (logs - level) / noise
        return np.log(np.exp(-(gaps**2) / 2) + np.where(gaps < 0, *SPIKE_DENSITY))

    evidence = np.cumsum(fit(before) - fit(after))[:-1]
    chances = np.pad(np.exp(evidence - evidence.max()), 1)
    return 1 + int((chances[:-2] + 1.2 * chances[1:-1] + chances[2:]).argmax())


def _partition(values: np.ndarray, penalty: float) -> list[int]:
    """The cuts that leave the least sum of squares, at that price for each."""
    centred = values - values.mean()
    sums, squares = (np.concatenate([[0], np.cumsum(each)]) for each in (centred, centred**2))
    best, starts = np.full(len(values) + 1, np.inf), [0] * (len(values) + 1)
    best[0] = 0
    for end in range(LASTING, len(values) + 1):
        start = np.arange(end - LASTING + 1)
        costs = best[start] + squares[end] - squares[start] - (sums[end] - sums[start]) ** 2 / (end - start) + penalty
        starts[end] = int(costs.argmin())
        best[end] = costs[starts[end]]
    cuts = [starts[-1]]
    while cuts[0]:
        cuts.insert(0, starts[cuts[0]])
    return cuts[1:]
