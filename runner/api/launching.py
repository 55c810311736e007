"""Measures jobs here, or through the Hydra launcher that was chosen."""

from __future__ import annotations

import math
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from runner.config.launcher import Launch
from runner.core.errors import StorageError, UsageError
from runner.core.files import writing
from runner.core.messages import say
from runner.core.result import Result
from runner.core.task import Job
from runner.engine.launcher_job import AutodetectOnNode, MeasureOne
from runner.engine.observer import Observer
from runner.engine.pool import Pool
from runner.engine.schedule import Schedule
from runner.storage.folder import SweepFolder

Launcher = dict[str, Any] | None


def is_remote(launcher: Launcher) -> bool:
    return launcher is not None and launcher["_target_"].endswith("SlurmLauncher")


def require_usable(launcher: Launcher, remedy: str) -> None:
    if is_remote(launcher) and not shutil.which("sbatch"):
        raise UsageError(f"hydra/launcher=submitit_slurm needs Slurm, and there is no sbatch here. {remedy}")


def require_time(launcher: Launcher, jobs: list[Job]) -> None:
    longest_min = max(job.measure.duration or 0 for job in jobs) / 60
    if longest_min and launcher and (launcher.get("timeout_min") or math.inf) < longest_min + 1:
        raise UsageError(
            f"the launcher would end a job before measure.duration does. "
            f"Set hydra.launcher.timeout_min={longest_min + 10:.0f}."
        )


def measure(folder: SweepFolder, jobs: list[Job], pool: Pool, launcher: Launcher, observer: Observer) -> None:
    with pool:
        if launcher is None:
            Schedule(folder, pool, observer).run(jobs)
        else:
            _launch(folder, jobs, launcher, observer)


def autodetect_on_a_node(launcher: Any, output_dir: Path, jobs: list[Job]) -> list[Job]:
    say("asking a node of the cluster for its frameworks, devices and cores")
    scratch = output_dir / f".autodetect-{uuid.uuid4().hex}"
    with writing(scratch):
        scratch.mkdir(parents=True)
    launch = Launch(launcher, scratch, AutodetectOnNode(jobs), [0], on_slurm=True)
    try:
        while not launch.is_over(0.5):
            pass
        launch.settle()
    except KeyboardInterrupt:
        launch.cancel()
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    if not launch.returns:
        raise StorageError(f"the cluster did not run the job that asks: {_cause(launch)}")
    return launch.returns[0].return_value


def _launch(folder: SweepFolder, jobs: list[Job], launcher: dict[str, Any], observer: Observer) -> None:
    remote = is_remote(launcher)
    observer.group_begins()
    if not remote:
        observer.fall_silent()
    for job in jobs:  # an earlier failure must not pass for this attempt's
        folder.forget(job)
        observer.working_on(job, 0)
    numbers = {job.key: number for number, job in enumerate(folder.jobs)}
    function = MeasureOne(folder.path, None if remote else os.getpid())
    launch = Launch(launcher, folder.path / "launcher", function, [numbers[job.key] for job in jobs], remote)
    waiting, over = jobs, False
    try:
        while waiting and not over:
            over = launch.is_over(1.0)
            arrived = {job.key: folder.result(job) for job in waiting if folder.has_result(job)}
            for job in waiting:
                if job.key in arrived:
                    observer.finished(job, arrived[job.key])
            waiting = [job for job in waiting if job.key not in arrived]
            if waiting:
                observer.working_on(waiting[0], 0)
            if remote and arrived:  # on this machine, logging would disturb the job that is measuring
                observer.group_finished(list(arrived.values()))
    except BaseException:
        launch.cancel()
        raise
    for job in waiting:
        reason = f"its job ended without a result: {_cause(launch)}. Its log is under launcher/."
        folder.save(result := Result.of(job, folder.name, "failed", reason=reason))
        observer.finished(job, result)


def _cause(launch: Launch) -> str:
    errors = [f"{type(error).__name__}: {error}" for error in launch.errors]
    lines = [line.strip() for error in errors for line in error.splitlines() if line.strip()]
    return " ".join(lines[:3])[:400] or "it was cancelled, ran out of time or lost its node"
