"""Whether a sweep has passed."""

from __future__ import annotations

from runner.analysis.soundness import soundness
from runner.storage.folder import SweepFolder


def failed_gates(folder: SweepFolder) -> list[str]:
    """What fails it that no result says. A mark that no task could be held to has not been met."""
    results = folder.results()
    marked = [(job, result) for job, result in zip(folder.jobs, results, strict=True) if job.expect]
    applied = {name for job, result in marked for name in job.expect if name in result.metrics}
    unapplied = sorted({name for job, result in marked if result.status == "ok" for name in job.expect} - applied)
    found = [f"expect.{name} was not met: no task has {name}." for name in unapplied]
    skipped = folder.manifest.strict and sum(result.status == "skipped" for result in results)
    return [*found, f"{skipped} skipped, and strict=true."] if skipped else found


def meets_marks(folder: SweepFolder) -> bool:
    return not failed_gates(folder) and not any(result.missed for result in folder.results())


def passed(folder: SweepFolder) -> bool:
    results = folder.results()
    is_whole = not any(result.is_unfinished for result in results)
    if (sound := soundness(results)) and not sound.is_sound:
        return False
    return {result.status for result in results} - {"skipped"} == {"ok"} and is_whole and meets_marks(folder)
