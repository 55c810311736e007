"""Measures what a stored sweep has pending or failed."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from runner.analysis.provenance import environment_changes
from runner.api import launching
from runner.api.watching import watching
from runner.backends.catalog import distributions
from runner.core.errors import UsageError
from runner.core.messages import say, warn
from runner.engine.processes.pool import Pool
from runner.host.environment import describe_sweep
from runner.storage.folder import SweepFolder
from runner.tracking.address import Tracking

COMPARED = ("host", "cpu", "cores", "os", "python", "versions", "variables")


def resume(folder: SweepFolder, uri: str | None, experiment: str | None, local: bool, timeout_s: float | None) -> None:
    manifest, tracking = folder.manifest, _tracking(folder, uri, experiment)
    with folder.running(), Pool() as pool:
        folder.refuse_running_jobs()
        jobs = [job for job in folder.jobs if folder.result(job).is_unfinished]
        if timeout_s is not None:
            if not 0 < timeout_s < math.inf or (manifest.launcher and not local):
                raise UsageError("--timeout takes seconds above 0, and for a sweep that used a launcher needs --local.")
            jobs = [replace(job, timeout=timeout_s) for job in jobs]
        launcher = None if local or not jobs else manifest.launcher
        if local and any(job.node or job.task.nodes > 1 for job in jobs):
            raise UsageError(
                "--local cannot measure what is for other hosts, or for several. Resume it on the cluster."
            )
        launching.require_usable(launcher, "Resume it on the cluster, or add --local to measure it on this machine.")
        folder.enter_working_dir()
        for file in folder.code.keep((file for job in jobs for file in job.files), manifest.working_dir):
            warn(f"{file} has changed. The tasks that are left run it as it is now, and code/ keeps both.")
        if jobs:
            _warn_of_changes([manifest.environment], [describe_sweep(distributions())], COMPARED)
            if jobs[0].side is not None:
                warn("the sides are measured one by one, which gives no verdict. For that, run `tensorbench ab` again.")
            if manifest.callbacks:
                warn(f"resume does not call hydra.callbacks ({', '.join(manifest.callbacks)}).")
        else:
            say(f"sweep {folder.name} has nothing pending or failed")
        before = [each.environment for each in folder.results()]
        with watching(folder, jobs, tracking) as watchers:
            launching.measure(folder, jobs, pool, launcher, watchers)
    # The device, and another interpreter's libraries, are known only from the workers.
    _warn_of_changes(before, before + [folder.result(job).environment for job in jobs], ("versions", "device"))


def _tracking(folder: SweepFolder, uri: str | None, experiment: str | None) -> Tracking | None:
    if uri is not None:
        return Tracking.of(folder, uri, experiment)
    try:
        return Tracking.of(folder, None, experiment) if folder.manifest.tracking_enabled else None
    except UsageError as error:  # missing credentials are no reason not to measure
        warn(f"nothing is sent to MLflow: {error} Then run `tensorbench sync`.")
        return None


def _warn_of_changes(old: list[dict[str, Any]], new: list[dict[str, Any]], names: tuple[str, ...]) -> None:
    old, new = ([{name: each.get(name) for name in names} for each in side] for side in (old, new))
    if changes := "; ".join(environment_changes(old, new, in_both=names != COMPARED)):
        warn(f"the machine or a library has changed since the sweep began, so results may not compare: {changes}")
