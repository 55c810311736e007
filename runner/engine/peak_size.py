"""Chooses `size=peak`: the smallest of a workload's listed sizes that keeps the device busy, or the largest that fits.

Until the size is settled, `job.larger` holds the sizes to choose from, each with the options that go with it.
"""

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
from runner.host.environment import cpu_name
from runner.host.files import cache_dir, write_cached
from runner.worker.protocol import TimeOneCall

SATURATED_S = 0.01  # a call that takes this long keeps a device busy


def with_peak_size(job: Job, pool: Pool) -> Job:
    """Returns the job at the size that its own device chooses.

    The choice is cached, so that a size near the limit does not change from one sweep to the next.
    """
    sizes = [{"size": job.task.size, "options": job.task.options}, *job.larger]
    candidates = [replace(job, larger=sizes, task=replace(job.task, **size)) for size in sizes]
    if job.trouble or job.skip:
        return candidates[0]
    versions = [framework.version for framework in installed(job.task.python)]
    key = digest([socket.gethostname(), versions, [candidate.task.id for candidate in candidates]])
    path = cache_dir() / "peak" / f"{key}.json"
    with contextlib.suppress(OSError, ValueError, IndexError, TypeError):
        chosen, hardware = json.loads(path.read_text())
        return replace(candidates[chosen], hardware=hardware)
    chosen, hardware = 0, None
    with locks.holding([job], "size=peak", say), contextlib.ExitStack() as stack:
        stack.callback(pool.settle)
        for number, candidate in enumerate(candidates):
            try:
                call = pool.ask(TimeOneCall(replace(candidate, measure=replace(job.measure, duration=None))), True)
            except TaskEnded:  # this choice is not cached, since more memory may be free next time
                return replace(candidates[chosen], hardware=hardware)
            chosen, hardware = number, call.hardware or cpu_name()
            if call.time_s >= SATURATED_S:
                break
    write_cached(path, json.dumps([chosen, hardware]))
    return replace(candidates[chosen], hardware=hardware)


def with_common_sizes(jobs: list[Job]) -> list[Job]:
    """Gives all devices of one model the median of the sizes that they chose.

    A slow device would otherwise get other work than its siblings, and so could not be compared with them. A device
    that could not choose takes the size of any model, and its task then says why it cannot run.
    """
    chosen: dict[object, list[int]] = defaultdict(list)

    def key(job: Job, hardware: str | None) -> object:
        return work_key(replace(job.task, **job.larger[0]), job.declared, ["device.index", "together"]), hardware

    def settled(job: Job) -> Job:
        common = median_low(chosen[key(job, job.hardware)] or [job.task.size])
        size = next(size for size in job.larger if size["size"] == common)
        return replace(job, task=replace(job.task, **size), larger=[], hardware=None)

    for job in jobs:
        if job.larger and job.hardware:
            chosen[key(job, job.hardware)].append(job.task.size)
            chosen[key(job, None)].append(job.task.size)
    return [settled(job) if job.larger else job for job in jobs]
