"""One round of each of several tasks, in live processes that take turns in short blocks so that drift cancels."""

from __future__ import annotations

import random
from collections.abc import Sequence

from runner.core import machine
from runner.core.task import Job, Measure
from runner.engine.lockstep import Rank, in_step, tell
from runner.engine.rounds import TaskRounds
from runner.engine.schedule import Schedule
from runner.engine.worker_handle import Ended
from runner.worker import sampling
from runner.worker.sampling import BLOCKS


def take_turns(schedule: Schedule, tasks: Sequence[TaskRounds], times_device: bool = False) -> bool:
    """False if any of them ended badly. With `times_device`, the device's time is sampled in each turn too."""
    # Left alone, each would keep to a core of its own, and one core may run 50% slower than the next for seconds.
    request = {"core": random.choice(machine.allowed_cpus()), "company": len(tasks), "times_device": times_device}
    with in_step(len(tasks), lambda n: schedule.worker(tasks[n], "steps", None, **request), take_turns=True) as ranks:
        sides = list(zip(ranks, tasks, strict=True))

        def going() -> bool:
            return not any(rank.ended for rank in ranks)

        while going() and not all(_has_enough(rank, rounds.job.measure) for rank, rounds in sides):
            for rank, rounds in sides:
                if going() and (rounds.job.measure.iters is None or not _has_enough(rank, rounds.job.measure)):
                    _take_turn(rank, rounds.job)
            sides.reverse()  # A B B A: a steady drift then weighs the same on both
        for rank in ranks:
            tell([rank] if going() else [], kind="finish")
    for rank, rounds in sides:
        try:
            if rank.ended:
                raise rank.ended
            if rank.reply["kind"] == "done":
                schedule.add(rounds, rank.reply)
        except Ended as ended:
            schedule.end(rounds, ended)
    return not any(rounds.ended for rounds in tasks)


def _take_turn(rank: Rank, job: Job) -> None:
    measure, guide = job.measure, rank.guide
    if guide is None:
        tell([rank], kind="step", counts=[1])
    elif measure.iters is not None:
        tell([rank], kind="step", counts=[min(-(-measure.iters // BLOCKS), measure.iters - rank.iters)])
    else:
        counts = sampling.turn_counts(guide, measure.time, rank.queues)
        tell([rank], kind="step", counts=counts, wake=guide.each_s < measure.time / 2 and measure.warmup is None)


def _has_enough(rank: Rank, measure: Measure) -> bool:
    if measure.iters is not None:
        return rank.iters >= measure.iters
    # Counted in turns unless an iteration is slow: one stall must not end a pair that has few samples yet.
    slow = rank.steps >= 2 and sum(block.wall_s for block in rank.blocks) / rank.iters >= measure.time / 4
    return rank.steps >= BLOCKS or (slow and sum(block.timed_s for block in rank.blocks) >= measure.time)
