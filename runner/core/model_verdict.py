"""The statistics of comparing two sides on all the operators of a model. tests/test_model_statistics.py simulates them.

The model gets one verdict and each operator gets its own. All of them together have the chance of a false alarm that
one verdict has elsewhere. They split it as in Bonferroni's method, which holds however their errors are correlated.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev

from runner.core.statistics import Estimate, around, t_quantile

MODEL_WEIGHT = 0.5  # the part of the chance of a false alarm that the model's verdict gets; its operators get the rest


@dataclass(frozen=True)
class PairedTimes:
    """The rounds of one operator under `ab`. Each time is that of one call."""

    a_s: list[float]
    b_s: list[float]
    visits: Sequence[Hashable]  # for each round, the pair of processes that took it, which took other operators' too
    calls_a: float = 1
    calls_b: float = 1

    @property
    def totals_s(self) -> tuple[float, float]:
        """What the operator adds to a pass on each side."""
        return self.calls_a * math.exp(_log_mean(self.a_s)), self.calls_b * math.exp(_log_mean(self.b_s))

    @property
    def log_ratios(self) -> list[float]:
        return [math.log(b / a) for a, b in zip(self.a_s, self.b_s, strict=True)]


def operator_weights(times_s: Sequence[float]) -> list[float]:
    """Returns each operator's part of the chance of a false alarm, given the time that it adds to both sides' passes.

    Half is split evenly and half by time, so that the operators which matter most have the narrowest intervals.
    """
    total_s = sum(times_s)
    return [(1 - MODEL_WEIGHT) * (1 / len(times_s) + time_s / total_s) / 2 for time_s in times_s]


def model_ratio(operators: Sequence[PairedTimes], alpha: float) -> Estimate:
    """Returns B's time for a pass over A's.

    A process that is slow for one operator tends to be slow for all, so the operators' errors do not average out. They
    are added up within each pair of processes, and only those sums count as independent. If every operator has a round
    in every pair, this is Student's interval on the pairs.
    """
    total_a, total_b = (sum(side) for side in zip(*(operator.totals_s for operator in operators), strict=True))
    if min(len(operator.visits) for operator in operators) < 2:
        return Estimate(total_b / total_a)
    by_visit: dict[Hashable, float] = defaultdict(float)
    errors, freedoms = [], []
    for operator in operators:
        count, (own_a, own_b) = len(operator.visits), operator.totals_s
        mean_a, mean_b = _log_mean(operator.a_s), _log_mean(operator.b_s)
        deviations = [
            (own_b / total_b * (math.log(b) - mean_b) - own_a / total_a * (math.log(a) - mean_a))
            / math.sqrt(count * (count - 1))
            for a, b in zip(operator.a_s, operator.b_s, strict=True)
        ]
        for visit, deviation in zip(operator.visits, deviations, strict=True):
            by_visit[visit] += deviation
        errors.append(math.hypot(*deviations))
        freedoms.append(count - 1)
    if not any(errors):
        return around(math.log(total_b / total_a), 0)
    # An operator with few rounds lowers the degrees of freedom by as much as it adds to the error.
    freedom = sum(errors) / sum(error / degrees for error, degrees in zip(errors, freedoms, strict=True))
    return around(math.log(total_b / total_a), t_quantile(freedom, alpha) * math.hypot(*by_visit.values()))


def possible_changes(shares: Sequence[float], log_ratios: Sequence[Sequence[float]]) -> list[float]:
    """Returns how much each operator may have changed the model's time, from its share and its two or more rounds.

    That is its change so far, or the error of that if it is more. The error goes by the deviation of a typical
    operator. With its own, an operator whose rounds had agreed by luck would get no more of them, and so would keep
    too narrow an interval.
    """
    deviation = median(map(stdev, log_ratios))
    return [
        share * max(abs(fmean(logs)), 2 * deviation / math.sqrt(len(logs)))
        for share, logs in zip(shares, log_ratios, strict=True)
    ]


def _log_mean(values: Sequence[float]) -> float:
    return fmean(map(math.log, values))
