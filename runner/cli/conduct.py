"""What `tensorbench`, `ab` and `resume` share: making the folder, watching the work, and winding up however it ends."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from runner.analysis import table
from runner.backends.catalog import distributions
from runner.cli.messages import printable, say, warn
from runner.cli.progress import Progress
from runner.errors import Stopped, StorageError, UsageError
from runner.measurement.environment import describe_sweep
from runner.redaction import redact
from runner.storage.folder import Manifest, SweepFolder, refuse_existing
from runner.storage.mirror import Mirror
from runner.storage.tracking import RESERVED_NAMES, Tracking
from runner.task import Job

if TYPE_CHECKING:
    from runner.config.sweeper import Sweep


class Destination:
    """Where a new sweep will go. Making one finds the mistakes in that, and writes nothing."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, settings = sweep, sweep.settings
        if not settings.output_dir.strip() or "\0" in settings.output_dir:
            raise UsageError("output_dir is empty. Give a folder, or leave it out for outputs.")
        self.output_dir, self._name = Path(settings.output_dir).expanduser().absolute(), settings.name
        if os.path.isfile(self.output_dir):
            raise UsageError(f"output_dir={settings.output_dir} is a file. Give a folder.")
        if (name := settings.name) is not None:
            if (
                not name.strip()
                or name.startswith(".")
                or re.search(r"[/\\\x00-\x1f]", name)
                or len(os.fsencode(name)) > 200
            ):
                raise UsageError(
                    f"name={name} must be one folder's name inside output_dir: up to 200 bytes, with no slash and no "
                    "leading dot. To store the sweep elsewhere, set output_dir."
                )
            if name in RESERVED_NAMES:
                raise UsageError(f"name={name} is taken by the MLflow store. Choose another.")
            if not settings.dry_run:
                refuse_existing(self.output_dir / name)
        tracking = settings.tracking
        self.tracking = Tracking.choose(tracking.uri, tracking.experiment) if tracking.enabled else None

    def create(self, jobs: list[Job], command: list[str]) -> SweepFolder:
        from runner.config import flags, hydra_settings

        tracking = self.tracking or Tracking.choose(
            self._sweep.settings.tracking.uri, self._sweep.settings.tracking.experiment
        )
        manifest = Manifest(
            command=[redact(word) for word in command],
            working_dir=os.getcwd(),
            environment=describe_sweep(distributions()),
            strict=self._sweep.settings.strict,
            tracking_enabled=self.tracking is not None,
            tracking_uri=tracking.uri and redact(tracking.uri),
            tracking_experiment=tracking.experiment,
            launcher=hydra_settings.launcher(self._sweep.first),
        )
        return SweepFolder.create(self.output_dir, self._name, manifest, jobs, flags.config_text(self._sweep))


@contextlib.contextmanager
def watching(folder: SweepFolder, jobs: list[Job], tracking: Tracking | None) -> Iterator[Progress]:
    """Shows progress and mirrors results. If the block is cut short, prints what had finished."""
    mirror = Mirror(folder, tracking, warn) if tracking else None
    progress = Progress(jobs, mirror)
    say(f"sweep {folder.name}: {len(jobs)} task{'' if len(jobs) == 1 else 's'} to measure, stored in {folder.path}")
    try:
        with contextlib.closing(progress):
            yield progress
        if mirror:
            mirror.close()
    except (Stopped, StorageError):
        if mirror:
            mirror.abandon()
        print(printable(table.render(folder.results())), flush=True)
        say(f"stopped. To finish it: tensorbench resume {_quoted(folder)}")
        raise


def conclude(folder: SweepFolder) -> int:
    """Prints the table, and returns the exit status."""
    results = folder.results()
    print(printable(table.render(results)))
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


def _quoted(folder: SweepFolder) -> str:
    return shlex.quote(folder.name if folder.path.parent == Path("outputs").resolve() else str(folder.path))
