"""`size=peak`: the smallest of a workload's listed sizes that keeps the device busy, or the largest that fits it."""

from __future__ import annotations

import contextlib
import socket
from dataclasses import replace

from runner.backends.catalog import installed
from runner.core.files import cache_dir, write_cached
from runner.core.messages import say
from runner.core.task import Job, digest
from runner.engine import locks
from runner.engine.pool import Pool
from runner.engine.worker_handle import Ended

SATURATED_S = 0.01


def saturating(job: Job, pool: Pool) -> Job:
    """The choice is kept, so that a size near the mark does not change from one sweep to the next."""
    rungs = [replace(job, larger=[], task=replace(job.task, **each)) for each in ({}, *job.larger)]
    if job.trouble or job.skip:
        return rungs[0]
    key = [
        socket.gethostname(),
        [each.version for each in installed(job.task.python)],
        [each.task.id for each in rungs],
    ]
    path, chosen = cache_dir() / "peak" / digest(key), 0
    with contextlib.suppress(OSError, ValueError, IndexError):
        return rungs[int(path.read_text())]
    with locks.holding([job], "size=peak", say), contextlib.ExitStack() as stack:
        stack.callback(pool.settle)
        for number, rung in enumerate(rungs):
            try:
                with pool.start(
                    replace(rung, measure=replace(job.measure, duration=None)), "gauge", shares=True
                ) as worker:
                    chosen, time_s = number, worker.receive()["time_s"]
            except Ended:  # memory may be free next time
                return rungs[chosen]
            if time_s >= SATURATED_S:
                break
    write_cached(path, str(chosen))
    return rungs[chosen]
