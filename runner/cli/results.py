"""How a command that has measured ends: its table, and its exit status."""

from __future__ import annotations

import shlex
import sys

from runner.analysis import pass_marks
from runner.analysis.repeating import keys
from runner.analysis.soundness import soundness
from runner.core.messages import inert, say
from runner.core.result import Result
from runner.core.task import Job
from runner.storage.folder import SweepFolder

FORMATS = ["table", "json", "csv", "markdown", "junit"]


def show(results: list[Result], format: str) -> None:
    from runner.analysis import export  # late, since a dry run needs none of it

    sys.stdout.write(getattr(export, f"as_{format}")(results))


def conclude(folder: SweepFolder, format: str) -> int:
    show(results := folder.results(), format)
    if format not in ("table", "markdown") and (sound := soundness(results)):
        say(sound.line)
    say_failed_gates(folder)
    return int(not pass_marks.passed(folder))


def say_failed_gates(folder: SweepFolder) -> None:
    for text in pass_marks.failed_gates(folder):
        say(f"error: {text}")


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
        print(inert(f"{job.key}  {' '.join(words)}"))
