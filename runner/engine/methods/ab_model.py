"""Measures all the operators of a model for `tensorbench ab`.

In a *visit*, one new process for each side takes a round of one operator after another. The first visits go to every
operator, and the later ones only to those that could explain most of a change.
"""

from __future__ import annotations

import math
import random
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from runner.core.grouping import grouped
from runner.core.model_pass import model_passes
from runner.core.model_verdict import MODEL_WEIGHT, PairedTimes, model_ratio, operator_weights, possible_changes
from runner.core.result import Result
from runner.core.statistics import Estimate, geometric_mean
from runner.core.task import Job
from runner.core.verdict import LAST_ALPHA, LOOK_ALPHA, LOOKS, verdict
from runner.engine.methods.ab import Sides, measure_task
from runner.engine.processes.pool import sharing_key
from runner.engine.schedule import Schedule

MIN_PAIRS = 4  # of each operator. With fewer, its interval would hide even a doubling
# A later visit goes to this many operators, and to any other whose possible change is this part of the largest.
MIN_CHOSEN, WORTH_A_ROUND = 4, 0.2
FULL_SHARE = 0.25  # an operator with this share of the model's time has rounds of the whole measure.time
SHORTEST_ROUND = 0.2  # as a part of measure.time
CALLS_IN_ROUND = 5  # a round that is shorter than this many calls would be cut into fewer turns
# An operator is not worth waiting for if its whole interval moves the model's time by less than this part of the
# threshold.
NEGLIGIBLE = 0.25

Calls = dict[int | None, float]  # how often each operator runs in one pass of a model, by the number of its pair


def measure(schedule: Schedule, jobs: list[Job]) -> None:
    """Measures the jobs of `ab`, in which each side A is followed by its side B."""
    pairs = {a.pair: (a, b) for a, b in zip(jobs[::2], jobs[1::2], strict=True)}
    sides_a = [job for job in schedule.folder.jobs if job.side == "a" and job.parts]
    for passes in _sharing_operators(sides_a):
        if members := [pair for number, pair in pairs.items() if any(number in calls for calls in passes)]:
            # All the models of one command split one chance of a false alarm, and so does what `resume` measures again.
            AbModel(schedule, members, passes, weight=len(members) / len(sides_a)).run()
    for a, b in pairs.values():
        if not a.parts:
            measure_task(schedule, a, b)


def _sharing_operators(jobs: list[Job]) -> list[list[Calls]]:
    """Returns the jobs' passes in groups. Passes that have a task in common are in one group."""
    groups: list[list[Calls]] = []
    for model_pass in model_passes(jobs):
        calls: Calls = Counter()  # type: ignore[assignment]
        for use in model_pass.uses:
            calls[use.item.pair] += use.part["times"]
        linked = [group for group in groups if any(calls.keys() & other.keys() for other in group)]
        groups = [group for group in groups if group not in linked]
        groups.append([*(other for group in linked for other in group), dict(calls)])
    return groups


class AbModel:
    """Makes visit after visit, until the verdicts are clear or the time is up."""

    def __init__(self, schedule: Schedule, pairs: list[tuple[Job, Job]], passes: list[Calls], weight: float) -> None:
        """`weight` is the part of the command's chance of a false alarm that these verdicts may have."""
        self._schedule, self._passes, self._weight = schedule, passes, weight
        self._jobs = {Sides(schedule, a, b): (a, b) for a, b in pairs}
        self._visits: dict[Sides, list[int]] = {sides: [] for sides in self._jobs}  # of those that may get a ratio
        self._measure = pairs[0][0].measure
        # `resume` must not give its visits the numbers that the stored operators have.
        self._first_visit = time.time_ns() // 1000

    def run(self) -> None:
        with self._schedule.alone_with([job for pair in self._jobs.values() for job in pair]) as results:
            alpha = self._visit_until_clear(results)
            self._schedule.pool.settle()
            model_alpha = self._model_alpha(alpha)
            for sides, ratio in self._operator_ratios(alpha).items():
                sides.a.job, sides.b.job = self._jobs[sides]
                results += sides.store(ratio, visits=self._visits[sides], model_alpha=model_alpha)

    def _visit_until_clear(self, results: list[Result]) -> float:
        """Returns the chance of a false alarm that the verdicts may have, given how it came to stop."""
        measure, count = self._measure, 1
        results += self._visit(list(self._visits), 0)
        began = time.monotonic()  # the first visit has also checked the outputs, which may take long
        while self._visits:
            share_spent = (time.monotonic() - began) / measure.max_time / len(self._passes)
            for sides in self._visits:
                sides.show_progress(count / measure.rounds if measure.rounds else min(share_spent, 0.99))
            chosen = [sides for sides in self._visits if sides.pairs < (sides.a.job.measure.rounds or MIN_PAIRS)]
            free = [sides for sides in self._visits if sides.a.job.measure.rounds is None]
            if not chosen and not free:
                return 0.05
            if not chosen and count >= LOOKS[0] and share_spent >= 1:
                break
            if not chosen and count in LOOKS and self._is_clear(LOOK_ALPHA):
                return LOOK_ALPHA
            if count >= MIN_PAIRS and (share_spent < 1 or count < LOOKS[0]):
                chosen += [sides for sides in self._most_telling(free) if sides not in chosen]
            # The order varies, so that whatever one operator leaves behind in a process does not always hit one other.
            results += self._visit(random.sample(chosen, len(chosen)), count)
            count += 1
        return LAST_ALPHA

    def _visit(self, chosen: list[Sides], number: int) -> Iterator[Result]:
        """Takes a pair of rounds of each operator. Yields the results of those that turn out to have no ratio."""
        shares = self._shares() if number else {}
        for keys, alike in grouped(chosen, lambda sides: tuple(map(sharing_key, self._jobs[sides]))).items():
            self._schedule.pool.settle()  # both sides get new processes, so that neither has more history
            for sides in alike:
                self._prepare(sides, shares.get(sides, 0))
                if sides.take_pair(shares=all(keys)):
                    self._visits[sides].append(self._first_visit + number)
                if sides.has_no_ratio:
                    del self._visits[sides]
                    self._schedule.pool.settle()
                    sides.a.job, sides.b.job = self._jobs[sides]
                    yield from sides.store(None)
                    self._schedule.pool.settle()

    def _prepare(self, sides: Sides, share: float) -> None:
        """Gives the operator's next round a length that suits its share, and both sides the same warm-up."""
        # In a round this short, a side that always warmed up for longer would always be a little faster.
        counts = [rounds.first_report.hints.warm_up_calls for rounds in (sides.a, sides.b)]
        warm_up_calls = None if None in counts else max(count or 0 for count in counts)
        guess_s = sides.a.job.parts[0].get("recorded_s") or math.inf  # this serves until there is a first round
        call_s = max((rounds.times_s() or [guess_s])[-1] for rounds in (sides.a, sides.b))
        for rounds, job in zip((sides.a, sides.b), self._jobs[sides], strict=True):
            whole_s = job.measure.time
            time_s = min(whole_s, max(whole_s * SHORTEST_ROUND, whole_s * share / FULL_SHARE, CALLS_IN_ROUND * call_s))
            rounds.job = replace(job, measure=replace(job.measure, time=time_s))
            rounds.first_report.hints = replace(rounds.first_report.hints, warm_up_calls=warm_up_calls)

    def _most_telling(self, candidates: list[Sides]) -> list[Sides]:
        if not (candidates := [sides for sides in candidates if sides.pairs > 1]):
            return []
        shares, logs = self._shares(), [[math.log(ratio) for ratio in sides.ratios] for sides in candidates]
        changes = dict(zip(candidates, possible_changes([shares[sides] for sides in candidates], logs), strict=True))
        ranked = sorted(candidates, key=lambda sides: -changes[sides])
        least = WORTH_A_ROUND * changes[ranked[0]]
        return [sides for rank, sides in enumerate(ranked) if rank < MIN_CHOSEN or changes[sides] >= least]

    def _is_clear(self, alpha: float) -> bool:
        """Says whether every pass has a verdict, and so has every operator that could matter to it."""
        threshold, shares = next(iter(self._visits)).threshold, self._shares()
        ratios = [model_ratio(list(times.values()), self._model_alpha(alpha)) for times in self._times_by_pass()]
        for sides, ratio in self._operator_ratios(alpha).items():
            if shares[sides] * ((ratio.hi or math.inf) - (ratio.lo or 0)) > NEGLIGIBLE * threshold:
                ratios.append(ratio)
        return all(verdict(ratio, threshold) != "inconclusive" for ratio in ratios)

    def _operator_ratios(self, alpha: float) -> dict[Sides, Estimate]:
        shares = self._shares()
        weights = zip(shares, operator_weights(list(shares.values())), strict=True)
        return {sides: geometric_mean(sides.ratios, alpha * self._weight * weight) for sides, weight in weights}

    def _model_alpha(self, alpha: float) -> float:
        return alpha * self._weight * MODEL_WEIGHT / len(self._passes)

    def _shares(self) -> dict[Sides, float]:
        """Returns each operator's share of both sides' time, in the pass where that is largest."""
        shares = dict.fromkeys(self._visits, 0.0)
        for times in self._times_by_pass():
            total_s = sum(sum(operator.totals_s) for operator in times.values())
            shares |= {sides: max(shares[sides], sum(times[sides].totals_s) / total_s) for sides in times}
        return shares

    def _times_by_pass(self) -> Iterator[dict[Sides, PairedTimes]]:
        for calls in self._passes:
            counts = {sides: count for sides in self._visits if (count := calls.get(sides.a.job.pair))}
            if counts:
                yield {s: PairedTimes(*s.times_s, self._visits[s], count, count) for s, count in counts.items()}
