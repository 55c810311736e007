"""Ends a command that has measured something: prints its results, and decides its exit status."""

from __future__ import annotations

import sys

from runner.analysis import pass_marks
from runner.core.messages import say
from runner.core.result import Result
from runner.storage.folder import SweepFolder

FORMATS = ["table", "json", "csv", "markdown", "junit"]


def show(results: list[Result], format: str) -> None:
    from runner.render import export  # imported late, because a dry run renders nothing

    sys.stdout.write(getattr(export, f"as_{format}")(results))


def conclude(folder: SweepFolder, format: str) -> int:
    """Prints the sweep's results and why it failed, if it did. Returns the exit status."""
    from runner.render.findings.largest_size import largest_size_sentences
    from runner.render.findings.soundness import soundness_line

    show(results := folder.results(), format)
    if format not in ("table", "markdown"):  # those two include the verdicts
        for verdict in filter(None, [soundness_line(results), *largest_size_sentences(results)]):
            say(verdict)
    say_failed_gates(folder)
    return 0 if pass_marks.passed(folder) else 1


def say_failed_gates(folder: SweepFolder) -> None:
    for text in pass_marks.failed_gates(folder):
        say(f"error: {text}")
