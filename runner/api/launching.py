"""Measures jobs here, or through the Hydra launcher that was chosen."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner.config.launcher import Call, Launch
from runner.core.errors import UsageError
from runner.core.grouping import grouped
from runner.core.result import Result
from runner.core.task import Job
from runner.engine.launcher_job import MeasureSome
from runner.engine.methods import groups, together
from runner.engine.observer import Observer
from runner.engine.processes.pool import Pool
from runner.engine.schedule import AWAITS_ROOF, Schedule
from runner.host import slurm
from runner.storage.folder import SweepFolder

Launcher = dict[str, Any] | None


def is_remote(launcher: Launcher) -> bool:
    return launcher is not None and launcher["_target_"].endswith("SlurmLauncher")


def require_usable(launcher: Launcher, remedy: str) -> None:
    if is_remote(launcher) and not shutil.which("sbatch"):
        raise UsageError(f"hydra/launcher=submitit_slurm needs Slurm, and there is no sbatch here. {remedy}")


def require_time(launcher: Launcher, jobs: list[Job]) -> None:
    def length_s(batch: list[Job]) -> float:
        return sum(
            {
                together.company(job) if job.task.together else job.key: job.measure.duration or 0 for job in batch
            }.values()
        )

    longest_min = max(map(length_s, grouped(jobs, _batch).values())) / 60
    if longest_min and launcher and (launcher.get("timeout_min") or math.inf) < longest_min + 1:
        raise UsageError(
            f"the launcher would end a job before measure.duration does. "
            f"Set hydra.launcher.timeout_min={longest_min + 10:.0f}."
        )


def measure(folder: SweepFolder, jobs: list[Job], pool: Pool, launcher: Launcher, observer: Observer) -> None:
    with pool:
        if launcher is None:
            groups.measure(Schedule(folder, pool, observer), jobs)
        else:
            _launch(folder, jobs, launcher, observer)


def _launch(folder: SweepFolder, jobs: list[Job], launcher: dict[str, Any], observer: Observer) -> None:
    remote = is_remote(launcher)
    observer.group_begins()
    if not remote:
        observer.fall_silent()
    earlier = {job.key: folder.result(job) for job in folder.stored(jobs)}
    for job in jobs:
        observer.working_on(job, 0)

    def arrive(job: Job, result: Result) -> None:
        observer.finished(job, result)
        arrived.append(result)

    arrived: list[Result] = []
    troubles = (slurm.node_problems() or {}) if any(job.node for job in jobs) else {}
    for job in jobs:
        if state := troubles.get(job.node or ""):
            arrive(
                job, folder.save(_failure(folder, job, f"Slurm has {job.node} as {state}, so nothing can run there"))
            )
    batches = list(grouped((job for job in jobs if not troubles.get(job.node or "")), _batch).values())
    numbers = {job.key: number for number, job in enumerate(folder.jobs)}
    calls = [Call([numbers[job.key] for job in own], own[0].task.nodes, own[0].node) for own in batches]
    waiting = {job.key: (job, place) for place, own in enumerate(batches) for job in own}
    if not calls:
        return
    function = MeasureSome(folder.path, None if remote else os.getpid())
    with launched(launcher, folder.path / "launcher", function, calls) as launch:
        while waiting:
            ended = launch.ended(1.0)  # before looking, so that all which those jobs wrote is seen
            stored = {job.key: folder.result(job) for job in folder.stored([job for job, _ in waiting.values()])}
            for key, (job, place) in list(waiting.items()):
                result = stored.get(key)
                is_new = result is not None and result != earlier.get(key) and result.status != "pending"
                # Until its job has ended, Slurm may yet requeue one that failed.
                is_final = result and AWAITS_ROOF not in result.details and not (remote and result.is_unfinished)
                if place in ended and not is_new:
                    cause = f"its job ended without a result: {launch.cause(place)}. Its log is under launcher/."
                    result = folder.save(_failure(folder, job, cause))
                if result and (place in ended or (is_new and is_final)):
                    arrive(waiting.pop(key)[0], result)
            for job, _ in list(waiting.values())[:1]:
                observer.working_on(job, 0)
            if remote and arrived:  # on this machine, logging would disturb the job that is measuring
                observer.group_finished(arrived.copy())
                arrived.clear()


@contextlib.contextmanager
def launched(launcher: Any, folder: Path, function: Any, calls: list[Call]) -> Iterator[Launch]:
    with contextlib.closing(Launch(launcher, folder, function, calls, is_remote(launcher))) as launch:
        try:
            yield launch
        except BaseException:
            launch.cancel()
            raise


def _batch(job: Job) -> str:
    """The same for the jobs that one job of the launcher measures."""
    return job.node or (together.company(job) if job.task.together else job.key)


def _failure(folder: SweepFolder, job: Job, reason: str) -> Result:
    return Result.of(job, folder.name, "failed", reason=reason, ended_at=time.time())
