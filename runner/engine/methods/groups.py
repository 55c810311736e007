"""Measures a sweep's jobs in groups of neighbours, whose rounds take turns so that drift falls on all of them alike."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from runner.core.task import Job
from runner.engine.methods import together
from runner.engine.methods.collective import CollectiveRound
from runner.engine.methods.stress import run_stress
from runner.engine.processes.in_step import in_step
from runner.engine.processes.pool import sharing_key, template_key
from runner.engine.processes.worker import TaskEnded
from runner.engine.rounds import TaskRounds
from runner.engine.schedule import Schedule

GROUP_TASKS = 8  # few enough that results keep arriving, and that another sweep soon gets its turn
SHARING_TASKS = 16  # if they all share their workers, each of which has to open the device
GROUP_TEMPLATES = 4


def measure(schedule: Schedule, jobs: list[Job]) -> None:
    for group in groups([job for job in jobs if not job.task.together]):
        with schedule.alone_with(group) as results:
            keys = [sharing_key(job) or job.key for job in group]  # those that can share a worker go together
            unfinished = [
                TaskRounds(job)
                for key in dict.fromkeys(keys)
                for job, own in zip(group, keys, strict=True)
                if own == key
            ]
            while unfinished:
                for rounds in list(unfinished):
                    _round(schedule, rounds)
                    if rounds.finished:
                        results.append(schedule.store(rounds))
                        unfinished.remove(rounds)
    for company in dict.fromkeys(together.company(job) for job in jobs if job.task.together):
        together.measure(schedule, company, {job.key: job for job in jobs})


def _round(schedule: Schedule, rounds: TaskRounds) -> None:
    declared = rounds.job.declared
    if not declared.processes:
        return schedule.round(rounds, shares=True)
    schedule.observer.working_on(rounds.job, rounds.progress)
    start = partial(schedule.worker, rounds, "steps", company=declared.processes)
    try:
        if declared.is_collective:
            return CollectiveRound(schedule, rounds).run()
        with in_step(declared.processes, lambda rank: start(rank=rank)) as ranks:
            run_stress(ranks, rounds, schedule.observer)
    except TaskEnded as ended:
        schedule.end(rounds, ended)


def groups(jobs: list[Job]) -> Iterator[list[Job]]:
    """Runs of neighbours. One ends early rather than part a point's frameworks, which are what people compare."""
    group: list[Job] = []
    for job in jobs:
        templates = {template_key(each) for each in (*group, job)}
        most = SHARING_TASKS if all(map(sharing_key, (*group, job))) else GROUP_TASKS
        if len(group) >= most or len(templates) > GROUP_TEMPLATES:
            same = [(each.task.workload, each.task.size) == (job.task.workload, job.task.size) for each in group]
            cut = len(group) - same[::-1].index(False) if False in same else len(group)
            yield group[:cut]
            group = group[cut:]
        group.append(job)
    if group:
        yield group
