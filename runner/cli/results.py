"""How a command that has measured ends: its table, and its exit status."""

from __future__ import annotations

import sys

from runner.analysis import pass_marks
from runner.analysis.soundness import soundness
from runner.core.messages import say
from runner.core.result import Result
from runner.storage.folder import SweepFolder

FORMATS = ["table", "json", "csv", "markdown", "junit"]


def show(results: list[Result], format: str) -> None:
    from runner.render import export  # late, since a dry run needs none of it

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
