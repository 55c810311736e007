"""One round of each of several tasks, in live processes that take turns in short blocks so that drift cancels."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

from runner.core.task import Measure
from runner.engine.processes.in_step import Rank, in_step, tell
from runner.engine.processes.worker import TaskEnded
from runner.engine.rounds import TaskRounds
from runner.engine.schedule import Schedule
from runner.host import machine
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

        while going() and not all(has_enough(rank, rounds.job.measure) for rank, rounds in sides):
            for rank, rounds in sides:
                if going() and (rounds.job.measure.iters is None or not has_enough(rank, rounds.job.measure)):
                    tell([rank], **next_step(rank, rounds.job.measure))
            sides.reverse()  # A B B A: a steady drift then weighs the same on both
        for rank in ranks:
            tell([rank] if going() else [], kind="finish")
    return add_rounds(schedule, sides)


def add_rounds(schedule: Schedule, sides: list[tuple[Rank, TaskRounds]]) -> bool:
    """For ranks that have gone. False if any ended badly."""
    for rank, rounds in sides:
        try:
            if rank.ended:
                raise rank.ended
            if rank.reply["kind"] == "done":
                schedule.add(rounds, rank.reply)
        except TaskEnded as ended:
            schedule.end(rounds, ended)
    return not any(rounds.ended for _, rounds in sides)


def next_step(rank: Rank, measure: Measure) -> dict[str, Any]:
    if (guide := rank.guide) is None:
        return {"kind": "step", "counts": [1]}
    if measure.iters is not None:
        return {"kind": "step", "counts": [min(-(-measure.iters // BLOCKS), measure.iters - rank.iters)]}
    wake = guide.each_s < measure.time / 2 and measure.warmup is None
    return {"kind": "step", "counts": sampling.turn_counts(guide, measure.time, rank.queues), "wake": wake}


def has_enough(rank: Rank, measure: Measure) -> bool:
    if measure.iters is not None:
        return rank.iters >= measure.iters
    # Counted in turns unless an iteration is slow: one stall must not end a pair that has few samples yet.
    slow = rank.steps >= 2 and sum(block.wall_s for block in rank.blocks) / rank.iters >= measure.time / 4
    return rank.steps >= BLOCKS or (slow and sum(block.timed_s for block in rank.blocks) >= measure.time)
