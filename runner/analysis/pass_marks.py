"""Decides whether a sweep has passed. A pass mark is a limit that the user sets on a metric, as `expect.gbps.min`."""

from __future__ import annotations

from runner.analysis.fleet.soundness import soundness
from runner.storage.folder import SweepFolder


def failed_gates(folder: SweepFolder) -> list[str]:
    """Returns the reasons for failing the sweep that no single result records.

    A pass mark fails if no task has its metric, and `strict=true` fails if any task was skipped.
    """
    results = folder.results()
    marks = [(metric, result) for job, result in zip(folder.jobs, results, strict=True) for metric in job.expect]
    expected = {metric for metric, result in marks if result.status == "ok"}
    measured = {metric for metric, result in marks if metric in result.metrics}
    reasons = [f"expect.{metric} was not met: no task has {metric}." for metric in sorted(expected - measured)]
    if folder.manifest.strict and (skipped := sum(result.status == "skipped" for result in results)):
        reasons.append(f"{skipped} skipped, and strict=true.")
    return reasons


def meets_marks(folder: SweepFolder) -> bool:
    """Returns whether every pass mark was met, and `strict=true` too if it was given."""
    return not failed_gates(folder) and not any(result.missed for result in folder.results())


def passed(folder: SweepFolder) -> bool:
    """Returns whether the command should exit with status 0. A sweep in which every task was skipped does not pass."""
    results = folder.results()
    if any(result.is_unfinished for result in results) or ((machines := soundness(results)) and not machines.is_sound):
        return False
    return {result.status for result in results} - {"skipped"} == {"ok"} and meets_marks(folder)
