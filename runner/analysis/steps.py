"""Where a series of times has moved and stayed. All of it is on their logarithms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

import numpy as np

from runner.core.statistics import t_quantile

LASTING = 3  # points on either side of a step
FALSE_ALARM = 0.005  # for a whole series
SPIKE = 3.0  # deviations away from its neighbours on both sides
LEAST_NOISE = 1e-3


def steps(times_s: Sequence[float], threshold: float) -> list[tuple[int, float]]:
    """Each step's first place, and the level from there over the level before."""
    logs = np.log(times_s)
    if len(logs) < 2 * LASTING:
        return []
    # From neighbours' differences, of which a step spoils one and a spike two.
    noise = max(float(np.median(np.abs(np.diff(logs)))) / 0.954, LEAST_NOISE)
    for _ in range(2):  # the levels then give a better one
        places = np.flatnonzero(~_spikes(logs, noise))
        if len(kept := logs[places]) < 2 * LASTING:
            return []
        cuts = _partition(kept, (t_quantile(len(kept) - 2, FALSE_ALARM / (len(kept) - 2 * LASTING + 1)) * noise) ** 2)
        parts = np.split(kept, cuts)
        noise = max(
            math.sqrt(sum(each.var() * len(each) for each in parts) / (len(kept) - 2 * len(cuts) - 1)), LEAST_NOISE
        )
    moves = [float(np.median(after) - np.median(before)) for before, after in pairwise(parts)]
    least = max(math.log1p(threshold), noise)
    return [(int(places[cut]), math.exp(move)) for cut, move in zip(cuts, moves, strict=True) if abs(move) > least]


def _spikes(logs: np.ndarray, noise: float) -> np.ndarray:
    """A point beside a step is like its neighbours on one side, and a spike is like those on neither."""
    values, found = logs.tolist(), []
    for place, value in enumerate(values):
        sides = values[max(0, place - 5) : place], values[place + 1 : place + 6]
        if not sides[0] or not sides[1]:  # at an end, a step may be that near
            sides = sides[0][-LASTING:], sides[1][:LASTING]
        gaps = [value - median(side) for side in sides if side]
        found.append(min(gaps) > SPIKE * noise or max(gaps) < -SPIKE * noise)
    return np.array(found)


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
