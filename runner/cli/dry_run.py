"""Lists the tasks of a dry run."""

from __future__ import annotations

import shlex

from runner.cli.results import show
from runner.config.repeating import keys
from runner.core.messages import printable
from runner.core.result import Result
from runner.core.task import Job


def list_tasks(jobs: list[Job], format: str = "table") -> None:
    """A line for each, as the overrides that would run it. In another format they are pending results."""
    if format != "table":
        show([Result.of(job) for job in jobs], format)
        return
    for job in jobs:
        fields = keys(job.task) | {"nodes": job.task.nodes if job.task.nodes > 1 else None, "hosts": job.node}
        fields["label"] = job.label and shlex.quote(job.label)
        words = (
            f"{name}={str(value).lower() if isinstance(value, bool) else value}"
            for name, value in fields.items()
            if value is not None
        )
        print(printable(f"{job.key}  {' '.join(words)}"))
