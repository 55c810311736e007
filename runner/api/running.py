"""What `tensorbench`, `ab` and `resume` share: watching the work, and winding up however it ends."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial

from runner.analysis import table
from runner.api.progress import Progress
from runner.core.errors import Stopped, StorageError
from runner.core.messages import say, warn
from runner.core.task import Job
from runner.storage.folder import SweepFolder
from runner.tracking.address import Tracking
from runner.tracking.mirror import Mirror


@contextlib.contextmanager
def watching(folder: SweepFolder, jobs: list[Job], tracking: Tracking | None) -> Iterator[Progress]:
    """Shows progress and mirrors results. If the block is cut short, prints what had finished."""
    progress = Progress(jobs, partial(Mirror, folder, tracking, warn) if tracking else None)
    say(f"sweep {folder.name}: {len(jobs)} task{'' if len(jobs) == 1 else 's'} to measure, stored in {folder.path}")
    try:
        with contextlib.closing(progress):
            yield progress
        progress.close_mirror()
    except (Stopped, StorageError):
        progress.abandon_mirror()
        print(table.render(folder.results()), flush=True)
        say(f"stopped. To finish it: tensorbench resume {folder.argument}")
        raise


def conclude(folder: SweepFolder) -> int:
    """Prints the table, and returns the exit status."""
    results = folder.results()
    print(table.render(results))
    statuses = {result.status for result in results}
    return max(gates(folder), int("ok" not in statuses or not statuses <= {"ok", "skipped"}))


def gates(folder: SweepFolder) -> int:
    """1 if a pass mark or `strict` fails the sweep. A mark that no task could be held to has not been met."""
    results = folder.results()
    marked = [(job, result) for job, result in zip(folder.jobs, results, strict=True) if job.expect]
    applied = {name for job, result in marked for name in job.expect if name in result.metrics}
    unapplied = sorted({name for job, result in marked if result.status == "ok" for name in job.expect} - applied)
    for name in unapplied:
        say(f"error: expect.{name} was not met: no task has {name}.")
    if skipped := folder.manifest.strict and sum(result.status == "skipped" for result in results):
        say(f"error: {skipped} skipped, and strict=true.")
    return int(bool(unapplied or skipped or any(result.missed for result in results)))
