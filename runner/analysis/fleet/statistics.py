"""Finds the measurements that are too slow to be chance, among many devices that ran the same tasks.

All the arithmetic is done on the logarithms of times. A task's noise is the deviation between its devices, but never
less than that of the typical task: eight values can agree by luck, and thirty tasks of eight values cannot.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean, median
from typing import NamedTuple

from runner.core.statistics import t_quantile

FALSE_ALARM = 0.01  # the chance that each of the two tests names a device in a healthy fleet
CLIP = 3.5  # a value this many deviations from the median is left out of the estimate of the noise
MAD_TO_DEVIATION = 1.4826  # turns a median absolute deviation into a standard deviation


class Sample(NamedTuple):
    """One device's time at one task."""

    device: Hashable
    log_s: float
    error: float = 0.0  # the standard error of `log_s`, from the result's own rounds


def excesses(samples: Sequence[Sample]) -> list[float]:
    """Returns how far each sample lies above the median of them all."""
    middle = median(sample.log_s for sample in samples)
    return [sample.log_s - middle for sample in samples]


def too_slow(tasks: Sequence[Sequence[Sample]], min_excess: float) -> set[tuple[int, int]]:
    """Returns (index of the task, index of the sample) for each slow sample.

    A slow sample lies more than `min_excess` above its task's median, and fails one of two tests. Either it is
    beyond the noise by itself, or the median over all of its device's tasks is.
    """
    task_excesses = [excesses(samples) for samples in tasks]
    pooled_deviation = MAD_TO_DEVIATION * median(abs(excess) for values in task_excesses for excess in values)
    deviations = [_clipped_deviation(values, pooled_deviation) for values in task_excesses]
    typical_deviation = math.sqrt(median(deviation**2 for deviation in deviations))
    count = sum(map(len, tasks))
    sample_limit = _critical_value((count - len(tasks)) // 2, count)
    slow, by_device = set(), defaultdict(list)
    for task, samples in enumerate(tasks):
        noise = max(deviations[task], typical_deviation, median(sample.error for sample in samples))
        for index, (sample, excess) in enumerate(zip(samples, task_excesses[task], strict=True)):
            by_device[sample.device].append((excess, noise, (task, index)))
            if excess > max(min_excess, sample_limit * noise * math.sqrt(1 + 1 / len(samples)), 3 * sample.error):
                slow.add((task, index))
    # The second test finds a device that is a few percent slower at everything, which no single task shows.
    # Healthy devices also differ from each other as wholes, so the spread between them counts as noise too.
    levels = {device: median(excess for excess, _, _ in entries) for device, entries in by_device.items()}
    spread, device_limit = _clipped_deviation(list(levels.values()), 0), _critical_value(count // 2, len(levels))
    for device, entries in by_device.items():
        error = 1.25 * fmean(noise for _, noise, _ in entries) / math.sqrt(len(entries))  # a median's standard error
        if len(entries) > 2 and levels[device] > max(min_excess, device_limit * max(error, spread)):
            slow |= {position for excess, _, position in entries if excess > min_excess}
    return slow


def _clipped_deviation(values: list[float], min_deviation: float) -> float:
    """Returns the standard deviation without the far values. No value within `CLIP * min_deviation` is left out."""
    middle = median(values)
    cutoff = CLIP * max(min_deviation, MAD_TO_DEVIATION * median(abs(value - middle) for value in values))
    kept = [value for value in values if abs(value - middle) <= cutoff]
    mean = fmean(kept)
    return math.sqrt(math.fsum((value - mean) ** 2 for value in kept) / max(len(kept) - 1, 1))


def _critical_value(degrees_of_freedom: int, tests: int) -> float:
    """Returns the one-sided limit, in deviations, at which this many tests share one chance of `FALSE_ALARM`."""
    return t_quantile(max(degrees_of_freedom, 3), 2 * FALSE_ALARM / tests)
