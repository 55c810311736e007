"""Which of many measurements of the same work are too slow to be chance. All of it is on the logarithms of times.

A task's noise is what its siblings differ by, and never less than that of the typical task: eight values can agree by
luck, and thirty times eight cannot.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from runner.core.statistics import t_quantile

FALSE_ALARM = 0.01  # for a whole fleet, of each of the two tests
CLIP = 3.5  # deviations beyond which a value has no say in the noise
FROM_MEDIAN = 1.4826  # turns a median deviation into a standard one


@dataclass(frozen=True)
class Sample:
    owner: Hashable  # a device of a host
    log_s: float
    error: float = 0.0  # by its own rounds


def excesses(samples: Sequence[Sample]) -> list[float]:
    middle = median(each.log_s for each in samples)
    return [each.log_s - middle for each in samples]


def too_slow(tasks: Sequence[Sequence[Sample]], least: float) -> set[tuple[int, int]]:
    """The places of the samples that are slow beyond doubt, by themselves or with their owner's others.

    Each is more than `least` above its task's median.
    """
    over = [excesses(each) for each in tasks]
    rough = FROM_MEDIAN * median(abs(value) for each in over for value in each)
    own = [_deviation(each, rough) for each in over]
    typical = math.sqrt(median(each**2 for each in own))
    count = sum(map(len, over))
    limit = _limit((count - len(tasks)) // 2, count)
    found, by_owner = set(), {}  # type: ignore[var-annotated]
    for task, samples in enumerate(tasks):
        noise = max(own[task], typical, median(each.error for each in samples))
        for place, (sample, value) in enumerate(zip(samples, over[task], strict=True)):
            by_owner.setdefault(sample.owner, []).append((value, noise, (task, place)))
            if value > max(least, limit * noise * math.sqrt(1 + 1 / len(samples)), 3 * sample.error):
                found.add((task, place))
    # A few percent at everything shows in no one task. Hosts also differ as wholes, so their spread counts too.
    levels = {owner: median(each[0] for each in values) for owner, values in by_owner.items()}
    spread = _deviation(list(levels.values()), 0)
    for owner, values in by_owner.items():
        noise = 1.25 * fmean(each[1] for each in values) / math.sqrt(len(values))  # of a median
        if len(values) > 2 and levels[owner] > max(least, _limit(count // 2, len(levels)) * max(noise, spread)):
            found |= {place for value, _, place in values if value > least}
    return found


def _deviation(values: list[float], rough: float) -> float:
    middle = median(values)
    reach = CLIP * max(rough, FROM_MEDIAN * median(abs(value - middle) for value in values))
    kept = [value for value in values if abs(value - middle) <= reach]
    mean = fmean(kept)
    return math.sqrt(math.fsum((value - mean) ** 2 for value in kept) / max(len(kept) - 1, 1))


def _limit(freedom: int, looks: int) -> float:
    return t_quantile(max(freedom, 3), 2 * FALSE_ALARM / looks)
