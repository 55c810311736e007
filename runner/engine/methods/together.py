"""`device.together=true`: one task on each of several devices, all at the same moment."""

from __future__ import annotations

import time
from functools import partial

from runner.core.errors import Stopped
from runner.core.same_work import work_key
from runner.core.task import Job
from runner.engine.methods.turns import add_rounds, has_enough, next_step
from runner.engine.processes.in_step import Rank, gather, in_step, tell
from runner.engine.processes.worker import TaskEnded
from runner.engine.rounds import TaskRounds
from runner.engine.schedule import WINDING_UP_S, Schedule

Sides = list[tuple[Rank, TaskRounds]]


def company(job: Job) -> str:
    """The same for the jobs that run together."""
    ignored = ["device.index", "size"] if job.size_name else ["device.index"]  # at `peak`, each chose its own size
    return f"{work_key(job.task, job.declared, ignored)} {job.size_name} {job.node}"


def measure(schedule: Schedule, name: str, wanted: dict[str, Job]) -> None:
    """Those that are not `wanted` have a result, and run only to keep the others company."""
    jobs = [wanted.get(job.key, job) for job in schedule.folder.jobs if job.task.together and company(job) == name]
    tasks = [TaskRounds(job) for job in jobs]
    with schedule.alone_with(jobs) as results:
        while not all(rounds.finished for rounds in tasks):
            _round(schedule, [rounds for rounds in tasks if not rounds.ended], wanted)
        absent = [each.job.task.device for each in tasks if each.ended]
        for rounds in (each for each in tasks if each.job.key in wanted):
            if absent and not rounds.ended:
                rounds.facts["warnings"].append(f"it did not have {', '.join(absent)} at work beside it to the end.")
            results.append(schedule.store(rounds))


def _round(schedule: Schedule, tasks: list[TaskRounds], wanted: dict[str, Job]) -> None:
    shown, stopped = [each for each in tasks if each.job.key in wanted], None
    for rounds in shown:
        schedule.observer.working_on(rounds.job, rounds.progress)
    with in_step(len(tasks), lambda number: schedule.worker(tasks[number], "steps")) as ranks:
        sides = list(zip(ranks, tasks, strict=True))
        if duration_s := tasks[0].job.measure.duration:
            try:
                tell(ranks, partial(_show, schedule, shown), kind="endure", duration_s=duration_s)
            except Stopped as stop:
                stopped = stop
                _stop(schedule, [rank for rank in ranks if not rank.ended and rank.reply["kind"] != "done"])
        else:
            _take_steps(sides)
    if not stopped:
        add_rounds(schedule, sides)
        return
    for rank, rounds in (each for each in sides if each[1] in shown):
        try:
            if not rank.ended:
                schedule.add(rounds, rank.reply)
        except TaskEnded as ended:
            rank.ended = ended
        schedule.keep_stopped(rounds, rank.ended)
    raise stopped


def _take_steps(sides: Sides) -> None:
    """Each has its own counts, for steps of one length. All go on for as long as any needs to."""
    while not all(rank.ended or has_enough(rank, rounds.job.measure) for rank, rounds in sides):
        going = [(rank, rounds.job.measure) for rank, rounds in sides if not rank.ended]
        going = [(rank, measure) for rank, measure in going if measure.iters is None or not has_enough(rank, measure)]
        for rank, measure in going:
            rank.order(**next_step(rank, measure))
        gather([rank for rank, _ in going])
    tell([rank for rank, _ in sides], kind="finish")


def _show(schedule: Schedule, tasks: list[TaskRounds], ranks: list[Rank]) -> None:
    if left := [rank.left_s for rank in ranks if rank.left_s is not None and not rank.ended]:
        for rounds in tasks:
            schedule.observer.enduring(rounds.job, min(left))


def _stop(schedule: Schedule, ranks: list[Rank]) -> None:
    schedule.observer.say("keeping what was measured")
    for rank in ranks:
        rank.worker.deadline = time.monotonic() + WINDING_UP_S
        rank.worker.send(kind="stop")
    gather(ranks)
