"""Measures an ordinary sweep, a group of neighbouring tasks at a time.

Within a group every task has its first round, then every task its second, and so on. A drift in the machine's speed
then falls on all of them alike.
"""

from __future__ import annotations

from collections.abc import Iterator

from runner.core.grouping import grouped
from runner.core.task import Job
from runner.engine.methods import together
from runner.engine.methods.collective import CollectiveRound
from runner.engine.methods.stress import StressTest
from runner.engine.processes.pool import sharing_key, template_key
from runner.engine.processes.worker import TaskEnded
from runner.engine.rounds import TaskRounds
from runner.engine.schedule import Schedule

GROUP_TASKS = 8  # few enough that results keep arriving, and that another sweep soon gets its turn
SHARING_TASKS = 16  # the limit if all tasks share their workers, since each new worker has to open the device
GROUP_TEMPLATES = 4


def measure(schedule: Schedule, jobs: list[Job]) -> None:
    for group in groups([job for job in jobs if not job.task.together]):
        with schedule.alone_with(group) as results:
            by_worker = grouped(group, lambda job: sharing_key(job) or job.key)  # those that can share one are adjacent
            unfinished = [TaskRounds(job) for sharing in by_worker.values() for job in sharing]
            while unfinished:
                for rounds in list(unfinished):
                    _round(schedule, rounds)
                    if rounds.finished:
                        results.append(schedule.store(rounds))
                        unfinished.remove(rounds)
    together.measure(schedule, [job for job in jobs if job.task.together])


def _round(schedule: Schedule, rounds: TaskRounds) -> None:
    if not rounds.job.declared.processes:
        return schedule.round_alone(rounds, shares=True)
    schedule.observer.working_on(rounds.job, rounds.progress)
    try:
        (CollectiveRound if rounds.job.declared.is_collective else StressTest)(schedule, rounds).run()
    except TaskEnded as ended:
        schedule.end(rounds, ended)


def groups(jobs: list[Job]) -> Iterator[list[Job]]:
    """Cuts the jobs into groups. A group ends early rather than split the frameworks of one point, since those are
    what people compare."""
    group: list[Job] = []
    for job in jobs:
        candidate = [*group, job]
        most = SHARING_TASKS if all(map(sharing_key, candidate)) else GROUP_TASKS
        if len(group) >= most or len(set(map(template_key, candidate))) > GROUP_TEMPLATES:
            point = job.task.workload, job.task.size
            others = [place for place, member in enumerate(group) if (member.task.workload, member.task.size) != point]
            cut = others[-1] + 1 if others else len(group)
            yield group[:cut]
            group = group[cut:]
        group.append(job)
    if group:
        yield group
