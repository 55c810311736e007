"""`tensorbench tune`: finds the fastest of several settings without measuring each of them well.

One round each weeds out the wrong and the hopeless. Then they take turns in heats, beside one pacer so that drift
cancels, and the slower half drops out after each pass. The last few take turns until their order is clear.
"""

from __future__ import annotations

import math
import time
from statistics import fmean

from runner.core.statistics import geometric_mean
from runner.core.task import Job
from runner.engine.methods.turns import take_turns
from runner.engine.rounds import TaskRounds
from runner.engine.schedule import Schedule

HOPELESS = 2.0  # times the best, in a first round
HEAT = 4  # live processes at once
CLOSE = 0.01  # finalists that are shown to be within this are not worth telling apart
FIRST_LOOK = 3


class Race:
    def __init__(self, schedule: Schedule, jobs: list[Job]) -> None:
        self._schedule, self._all = schedule, [TaskRounds(job) for job in jobs]

    def run(self) -> list[Job]:
        """Stores every setting's result. Returns the winner, and then those that it was not shown to beat."""
        schedule = self._schedule
        with schedule.alone_with([each.job for each in self._all]) as results:
            for rounds in self._all:
                schedule.round(rounds)
            field = sorted(_going(self._all), key=lambda each: each.times_s()[0])
            field = [each for each in field if each.times_s()[0] <= HOPELESS * field[0].times_s()[0]]
            finalists = self._final(self._heats(field))
            ranking = [*finalists, *(each for each in sorted(_going(self._all), key=_mean_s) if each not in finalists)]
            # What won the race was the luckiest of many, so it is measured afresh.
            while ranking and (fresh := self._afresh(ranking[0])).ended:
                del ranking[0]
            results += map(schedule.store, self._all)
        return [fresh.job, *(each.job for each in ranking[1:] if each in finalists)] if ranking else []

    def _heats(self, field: list[TaskRounds]) -> list[TaskRounds]:
        logs: dict[TaskRounds, list[float]] = {each: [] for each in field}  # of each one's time over the pacer's
        while len(field := _going(field)) > HEAT:
            pacer = _going(list(logs))[0]
            waiting = [each for each in field if each is not pacer]
            while (heat := _going(waiting)[: HEAT - 1]) and not pacer.ended:
                if take_turns(self._schedule, [pacer, *heat]):
                    for each in heat:
                        logs[each].append(math.log(each.times_s()[-1] / pacer.times_s()[-1]))
                        waiting.remove(each)
            if pacer.ended:
                logs = {each: [] for each in _going(field)}
                continue
            field = sorted(_going(field), key=lambda each: fmean(logs[each] or [0]))[: max(HEAT, -(-len(field) // 2))]
        return field

    def _final(self, field: list[TaskRounds]) -> list[TaskRounds]:
        """The fastest first."""
        times: dict[TaskRounds, list[float]] = {each: [] for each in field}
        deadline = time.monotonic() + (field[0].job.measure.max_time if field else 0)
        while len(field := _going(field)) > 1:
            if not take_turns(self._schedule, field[:: -1 if len(times[field[0]]) % 2 else 1]):
                continue
            for each in field:
                times[each].append(each.times_s()[-1])
            if len(times[field[0]]) >= FIRST_LOOK:
                best, *rest = sorted(field, key=lambda each: geometric_mean(times[each]).value)
                ratios = {
                    one: geometric_mean([a / b for a, b in zip(times[one], times[best], strict=True)]) for one in rest
                }
                field = [best, *(each for each in rest if (ratios[each].lo or 0) <= 1)]
                if time.monotonic() > deadline or all((ratios[each].hi or 2) <= 1 + CLOSE for each in field[1:]):
                    break
        return field

    def _afresh(self, winner: TaskRounds) -> TaskRounds:
        self._all[self._all.index(winner)] = rounds = TaskRounds(winner.job)
        while not rounds.finished:
            self._schedule.round(rounds)
        return rounds


def _going(tasks: list[TaskRounds]) -> list[TaskRounds]:
    return [each for each in tasks if not each.ended]


def _mean_s(rounds: TaskRounds) -> float:
    return geometric_mean(rounds.times_s()).value
