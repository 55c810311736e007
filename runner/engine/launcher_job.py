"""What a job does under a Hydra launcher. It writes only its own result, and never to MLflow."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from runner.core.errors import UsageError
from runner.core.task import Job
from runner.engine.autodetect import Autodetect
from runner.engine.observer import Observer
from runner.engine.pool import Pool
from runner.engine.schedule import Schedule
from runner.storage.folder import SweepFolder


@dataclass(frozen=True)
class MeasureOne:
    """Called with the job's place in the sweep."""

    folder: Path
    submitter: int | None  # the pid to end with, for jobs on the submitter's own machine

    def __call__(self, number: int) -> None:
        if self.submitter is not None and self.submitter != os.getpid():
            threading.Thread(target=_end_with, args=(self.submitter,), daemon=True).start()
        folder = SweepFolder(self.folder)
        job = folder.jobs[number]
        folder.enter_working_dir()
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(folder.running(job.key))
            except UsageError:  # while this job waited in a queue, `resume` submitted its task again
                return
            if folder.result(job).is_unfinished:
                Schedule(folder, stack.enter_context(Pool()), Observer()).run([job])


@dataclass(frozen=True)
class AutodetectOnNode:
    """Completes jobs on a cluster's node: the machine that submits them has other devices and cores."""

    jobs: list[Job]

    def __call__(self, number: int) -> list[Job]:
        with Pool() as pool:
            return Autodetect(pool).complete(self.jobs)


def _end_with(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        submitter = psutil.Process(pid)
        while submitter.is_running() and submitter.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
