"""All that follows a sweep while it is measured: the user, MLflow and Hydra's callbacks. And winding up."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Iterator

from runner.api.progress import Progress
from runner.config.callbacks import Callbacks
from runner.core.errors import Stopped, StorageError, running_users_code
from runner.core.job_logging import configure_logging
from runner.core.messages import say, warn
from runner.core.result import Result
from runner.core.task import Job
from runner.storage.folder import SweepFolder
from runner.tracking.address import Tracking
from runner.tracking.mirror import Mirror


class Watchers(Progress):
    def __init__(
        self, folder: SweepFolder, jobs: list[Job], tracking: Tracking | None, hooks: Callbacks | None
    ) -> None:
        super().__init__(jobs, _logger(folder, jobs))
        self._folder, self._tracking, self._hooks = folder, tracking, hooks
        self._ended: list[tuple[Job, Result]] = []
        self.mirror: Mirror | None = None

    def working_on(self, job: Job, share_done: float) -> None:
        if self._hooks:
            self._hooks.job_begins(job)
        super().working_on(job, share_done)

    def finished(self, job: Job, result: Result) -> None:
        super().finished(job, result)
        self._ended.append((job, result))
        if not self._folder.manifest.launcher:  # whose other jobs may be measuring on this machine
            self.call_hooks()

    def call_hooks(self) -> None:
        while self._hooks and self._ended:
            self._hooks.job_ended(*self._ended.pop(0))
        self._ended.clear()

    def group_begins(self) -> None:
        if self.mirror is None and self._tracking is not None:
            self.mirror = Mirror(self._folder, self._tracking, warn)

    def fall_silent(self) -> None:
        if self.mirror:
            self.mirror.wait()

    def group_finished(self, results: list[Result]) -> None:
        if self.mirror:
            self.mirror.close() if self.is_complete else self.mirror.send(results)


@contextlib.contextmanager
def watching(
    folder: SweepFolder, jobs: list[Job], tracking: Tracking | None, callbacks: Callbacks | None = None
) -> Iterator[Watchers]:
    """If the block is cut short, the error is given the folder as `unfinished`."""
    with contextlib.ExitStack() as stack:
        if callbacks:
            callbacks.begin(jobs[0], folder.path)
            stack.callback(callbacks.end)
        watchers = Watchers(folder, jobs, tracking, callbacks)
        stack.callback(watchers.call_hooks)
        try:
            with contextlib.closing(watchers):
                watchers.say(
                    f"sweep {folder.name}: {len(jobs)} task{'s' * (len(jobs) != 1)} to measure, stored in {folder.path}"
                )
                yield watchers
            watchers.group_begins()
            if watchers.mirror:
                watchers.mirror.close()
        except (Stopped, StorageError) as error:
            if watchers.mirror:
                watchers.mirror.abandon()
            say(f"stopped. To finish it: tensorbench resume {folder.argument}")
            error.unfinished = folder.path
            raise


def _logger(folder: SweepFolder, jobs: list[Job]) -> logging.Logger | None:
    """Hydra's job_logging takes the lines of progress too, on standard error where it says standard output."""
    if not jobs or not jobs[0].logging:
        return None
    with running_users_code("hydra.job_logging"), contextlib.redirect_stdout(sys.stderr):
        configure_logging(jobs[0].logging, str(folder.path))
    return logging.getLogger("tensorbench") if logging.root.handlers else None
