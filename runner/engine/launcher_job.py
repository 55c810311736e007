"""What runs inside a job of a Hydra launcher, such as Slurm's. It writes its results, and never to MLflow."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from runner.core.errors import Stopped, UsageError
from runner.core.task import Job
from runner.engine.autodetect import Autodetect
from runner.engine.methods import groups
from runner.engine.nodes import Nodes
from runner.engine.observer import Observer
from runner.engine.processes.pool import Pool
from runner.engine.schedule import Schedule
from runner.host.files import write_atomically
from runner.storage.folder import SweepFolder
from runner.worker.channel import encode


@dataclass(frozen=True)
class MeasureSome:
    """Measures the jobs at the given positions in the sweep. It is called on each node that they span."""

    folder: Path
    submitter: int | None  # if the job runs on the submitter's own machine, it ends when this pid does

    def __call__(self, numbers: list[int]) -> None:
        if self.submitter is not None and self.submitter != os.getpid():
            threading.Thread(target=_end_with, args=(self.submitter,), daemon=True).start()
        folder = SweepFolder(self.folder)
        jobs = [folder.jobs[number] for number in numbers]
        nodes = Nodes.of_this_job(folder.path) if jobs[0].task.nodes > 1 else Nodes()
        folder.enter_working_dir()
        with contextlib.ExitStack() as stack:
            if self.submitter is None:
                stack.enter_context(_ending_on_sigterm())
            left: list[str] = []
            if nodes.number == 0:
                # While this job waited in a queue, `resume` may have submitted its tasks again.
                with contextlib.suppress(UsageError):
                    stack.enter_context(folder.running(jobs[0].key))
                    folder.stored(jobs)  # listing the folder makes NFS show what other machines wrote
                    left = [job.key for job in jobs if folder.result(job).is_unfinished]
            left = nodes.gather("left", jobs[0].timeout, left)[0] or []  # every node measures what the first one says
            schedule = Schedule(folder, stack.enter_context(Pool()), Observer(), nodes)
            schedule.restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
            groups.measure(schedule, [job for job in jobs if job.key in left])


@dataclass(frozen=True)
class AutodetectOnNode:
    """Completes jobs on a node of the cluster, since the machine that submits them has other devices and cores."""

    jobs: list[Job]
    folder: Path

    def __call__(self, numbers: list[int]) -> None:
        """The first number names the file for the answer, and the others are positions in `jobs`."""
        with Pool() as pool:
            autodetect = Autodetect(pool)
            completed = [autodetect.complete_for_this_machine([self.jobs[position]]) for position in numbers[1:]]
        write_atomically(self.folder / f"{numbers[0]}.json", encode(completed))


@contextlib.contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    """Slurm cancels or preempts a job with SIGTERM. submitit ignores it, so the deaths of the workers would otherwise
    be stored as failures."""

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        raise Stopped(number)

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except Stopped as stopped:
        os._exit(stopped.exit_status)


def _end_with(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        submitter = psutil.Process(pid)
        while submitter.is_running() and submitter.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
