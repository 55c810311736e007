"""`size=peak`: the smallest of a workload's listed sizes that keeps the device busy, or the largest that fits it."""

from __future__ import annotations

import contextlib
import json
import socket
from collections import defaultdict
from dataclasses import replace
from statistics import median_low

from runner.backends.catalog import installed
from runner.core.messages import say
from runner.core.same_work import work_key
from runner.core.task import Job, digest
from runner.engine import locks
from runner.engine.processes.pool import Pool
from runner.engine.processes.worker import TaskEnded
from runner.host.environment import describe_machine
from runner.host.files import cache_dir, write_cached

SATURATED_S = 0.01


def saturating(job: Job, pool: Pool) -> Job:
    """At the size that its own device chose. That is kept, so that a size near the mark does not change from one sweep
    to the next."""
    sizes = [{"size": job.task.size, "options": job.task.options}, *job.larger]
    rungs = [replace(job, larger=sizes, task=replace(job.task, **each)) for each in sizes]
    if job.trouble or job.skip:
        return rungs[0]
    versions = [each.version for each in installed(job.task.python)]
    path = cache_dir() / "peak" / f"{digest([socket.gethostname(), versions, [each.task.id for each in rungs]])}.json"
    with contextlib.suppress(OSError, ValueError, IndexError, TypeError):
        chosen, hardware = json.loads(path.read_text())
        return replace(rungs[chosen], hardware=hardware)
    chosen, hardware = 0, None
    with locks.holding([job], "size=peak", say), contextlib.ExitStack() as stack:
        stack.callback(pool.settle)
        for number, rung in enumerate(rungs):
            brief = replace(rung, measure=replace(job.measure, duration=None))
            try:
                with pool.start(brief, "gauge", shares=True) as worker:
                    reply = worker.receive()
            except TaskEnded:  # memory may be free next time
                return replace(rungs[chosen], hardware=hardware)
            chosen, hardware = number, reply["hardware"] or describe_machine()["cpu"]
            if reply["time_s"] >= SATURATED_S:
                break
    write_cached(path, json.dumps([chosen, hardware]))
    return replace(rungs[chosen], hardware=hardware)


def agreed(jobs: list[Job]) -> list[Job]:
    """Devices of one model all take the size that most chose: a slow one would otherwise get other work, and hide.

    One that could not choose takes that of any model, and then says why it cannot run.
    """
    chosen: dict[object, list[int]] = defaultdict(list)

    def kind(job: Job, hardware: str | None) -> object:
        return work_key(replace(job.task, **job.larger[0]), job.declared, ["device.index", "together"]), hardware

    for job in (job for job in jobs if job.larger and job.hardware):
        for hardware in (job.hardware, None):
            chosen[kind(job, hardware)].append(job.task.size)

    def settled(job: Job) -> Job:
        size = median_low(chosen[kind(job, job.hardware)] or [job.task.size])
        rung = next(each for each in job.larger if each["size"] == size)
        return replace(job, task=replace(job.task, **rung), larger=[], hardware=None)

    return [settled(job) if job.larger else job for job in jobs]
