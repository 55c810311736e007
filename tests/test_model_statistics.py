"""The verdicts of `ab` on a model, from its real schedule and made-up times."""

import contextlib
import math
import random
from types import SimpleNamespace
from unittest import mock

import pytest

from runner.analysis.comparison import Comparison
from runner.core.model_verdict import PairedTimes, model_ratio
from runner.core.result import Result, Round
from runner.core.statistics import geometric_mean
from runner.core.task import Job, Measure, Task
from runner.engine.methods import ab_model
from runner.worker.protocol import RoundReport

TIMES_S = [1e-3 * 0.8**number for number in range(16)]
MIDDLE = 6  # this operator has 5% of the time


class Machine:
    """Stands for the schedule. A process is slow or fast for all its operators, and each round has noise of its own."""

    def __init__(self, seed, process_noise, round_noise, factors=None, measure=Measure(max_time=15)):  # noqa: B008
        self._random, self._noises, self._factors = random.Random(seed), (process_noise, round_noise), factors or {}
        self._now, self._results = 0.0, []
        self.observer, self.pool = SimpleNamespace(working_on=lambda *_: None), SimpleNamespace(settle=self._renew)
        self.folder = SimpleNamespace(jobs=[self._job(n, side, measure) for n in range(len(TIMES_S)) for side in "ab"])

    def rows(self):
        clock = SimpleNamespace(monotonic=lambda: self._now, time_ns=lambda: 0)
        with mock.patch.object(ab_model, "time", clock), mock.patch.object(ab_model, "random", self._random):
            ab_model.measure(self, self.folder.jobs)
        return Comparison.stored(self._results)

    def alone_with(self, jobs):
        return contextlib.nullcontext([])

    def round_in_step(self, tasks, take_turns, **request):
        self._now += 0.2
        for rounds in sorted(tasks, key=lambda rounds: rounds.job.side):
            job = rounds.job
            noise = math.exp(self._offsets[job.side] + self._random.gauss(0, self._noises[1]))
            factor = self._factors.get(job.pair, 1) if job.side == "b" else 1
            rounds.add(RoundReport(round=Round([TIMES_S[job.pair] * factor * noise])))
        return True

    def store(self, rounds):
        metrics = {"time_s": geometric_mean(rounds.times_s()).value}
        known = {"metrics": metrics, "rounds": rounds.taken, "comparison": rounds.comparison}
        self._results.append(Result.of(rounds.job, "sweep", "ok", **known))

    def _renew(self):
        self._offsets = {side: self._random.gauss(0, self._noises[0]) for side in "ab"}

    @staticmethod
    def _job(number, side, measure):
        part = {"pass": "model", "operator": str(number), "times": 1, "of": len(TIMES_S)}
        known = {"parts": [part], "side": side, "pair": number, "judged_by": {"metric": "time_s", "threshold": 0.02}}
        return Job(Task("mm", "torch", "cpu", number + 1), "", "", measure=measure, **known)


def has_alarm(rows):
    return bool({rows[0].contributions[0].model.verdict, *(row.verdict for row in rows)} & {"slower", "faster"})


@pytest.mark.parametrize(("process_noise", "round_noise"), [(0, 0.1), (0.1, 0.01)], ids=["independent", "correlated"])
def test_all_verdicts_together_rarely_raise_a_false_alarm(process_noise, round_noise):
    """Without a correction over half of the runs would have one, and so would half if correlated errors were pooled."""
    assert sum(has_alarm(Machine(seed, process_noise, round_noise).rows()) for seed in range(60)) <= 3


def test_a_middling_operator_that_is_slower_comes_first_and_gets_more_rounds_than_a_small_one():
    for seed in range(10):
        rows = Machine(seed, 0.01, 0.015, {MIDDLE: 1.2}).rows()
        rounds = {row.b.pair: len(row.b.rounds) for row in rows}
        assert (rows[0].b.pair, rows[0].verdict) == (MIDDLE, "slower")
        assert min(rounds[0], rounds[MIDDLE]) > rounds[len(TIMES_S) - 1] == ab_model.MIN_PAIRS


def test_a_change_that_is_too_small_to_see_in_most_operators_is_seen_in_the_model():
    rows = Machine(0, 0, 0.03, dict.fromkeys(range(len(TIMES_S)), 1.06)).rows()
    model = rows[0].contributions[0].model
    assert model.verdict == "slower" and model.ratio.lo < 1.06 < model.ratio.hi
    assert model.b_s - model.a_s == pytest.approx(sum(row.change_s for row in rows))
    assert sum(row.verdict == "slower" for row in rows) < len(rows) / 2


def test_it_stops_once_all_is_clear_and_takes_exactly_the_rounds_that_it_is_told_to():
    clear = Machine(0, 0, 0.001, measure=Measure(max_time=1000)).rows()
    assert max(len(row.b.rounds) for row in clear) == 6 and clear[0].contributions[0].model.verdict == "same"
    assert {len(row.b.rounds) for row in Machine(0, 0, 0.1, measure=Measure(rounds=7)).rows()} == {7}


@pytest.mark.parametrize(("process_noise", "round_noise"), [(0, 0.1), (0.1, 0.02)], ids=["independent", "correlated"])
def test_the_models_interval_covers_the_truth_when_operators_have_unequal_rounds(process_noise, round_noise):
    gauss, covered = random.Random(0).gauss, 0
    for _ in range(400):
        offsets = [[gauss(0, process_noise) for _ in range(9)] for _ in "ab"]
        operators = []
        for time_s, count in zip(TIMES_S[:6], (9, 9, 7, 5, 4, 4), strict=True):
            a, b = ([time_s * math.exp(offset + gauss(0, round_noise)) for offset in side[:count]] for side in offsets)
            operators.append(PairedTimes(a, b, range(count), 2, 2.2))
        ratio = model_ratio(operators, 0.05)
        covered += ratio.lo < 1.1 < ratio.hi
    assert 0.93 <= covered / 400 <= 0.99


def test_a_model_of_one_operator_has_students_interval():
    a, b = [1.0, 1.1, 0.9, 1.3], [1.2, 1.1, 1.0, 1.35]
    expected = geometric_mean([second / first for first, second in zip(a, b, strict=True)])
    assert vars(model_ratio([PairedTimes(a, b, range(4))], 0.05)) == pytest.approx(vars(expected))
