"""Describes the history of tasks: an overview, and for each step what changed and a command that checks it."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median_low
from typing import Any

from runner.analysis.history.causes import can_compare_revisions, recorded_changes
from runner.analysis.history.series import Series
from runner.config import repeating
from runner.core.result import Result
from runner.core.units import duration
from runner.render.columns import Column, filled
from runner.render.findings.finding import Finding
from runner.render.labels import labels
from runner.render.text import ratio_text
from runner.storage.folder import SweepFolder

_BARS, _MAX_BARS = "▁▂▃▄▅▆▇█", 30


def named_series(all_series: Sequence[Series]) -> list[tuple[str, Series]]:
    """Returns the series that have more than one result, each with a name that tells it from the others."""
    repeated = [series for series in all_series if len(series.results) > 1]
    latest = [series.results[-1] for series in repeated]
    several_hosts = len({result.host for result in latest}) > 1
    # Labels name the host only if there are several, and never the sweep or the version of the code.
    names = labels([replace(r, sweep="", files={}, node=r.host if several_hosts else None) for r in latest])
    return [
        (f"{name} (sustained)" if "timeline" in series.results[-1].details else name, series)
        for name, series in zip(names, repeated, strict=True)
    ]


def overview(named: Sequence[tuple[str, Series]]) -> list[Column]:
    """Returns a table with a row for each series."""
    columns = [
        Column("task", [name for name, _ in named]),
        Column("sweeps", [str(len(series.results)) for _, series in named], right=True),
        Column("time", [_sparkline(series.times_s) for _, series in named]),
        Column("latest", [duration(series.times_s[-1]) for _, series in named], right=True),
        Column("last step", [_last_step(series) for _, series in named]),
    ]
    return filled(columns)


def step_findings(named: Sequence[tuple[str, Series]], sweeps: Mapping[str, SweepFolder]) -> list[Finding]:
    """Returns one finding for each step."""
    findings = []
    for name, series in named:
        for start, ratio in series.steps:
            before, after = series.results[start - 1 : start + 1]
            change = f"{ratio_text(ratio)} slower" if ratio > 1 else f"{ratio_text(1 / ratio)} faster"
            changes = "; ".join(recorded_changes(before, after, sweeps))
            cause = f"What changed: {changes}" if changes else "Nothing on record changed, so look at the machine"
            purpose, command = _confirmation(before, after, sweeps)
            sentence = f"{name}: {change} between {before.sweep} and {after.sweep}. {cause}. To {purpose}:"
            findings.append(Finding(sentence, command=command))
    return findings


def series_json(series: Series, sweeps: Mapping[str, SweepFolder]) -> dict[str, Any]:
    points = [{"sweep": r.sweep, "commit": r.commit, "time_s": r.metrics["time_s"]} for r in series.results]
    changes = []
    for start, ratio in series.steps:
        before, after = series.results[start - 1 : start + 1]
        what, (_, command) = recorded_changes(before, after, sweeps), _confirmation(before, after, sweeps)
        changes.append({"sweep": after.sweep, "commit": after.commit, "ratio": ratio, "what": what, "confirm": command})
    last = series.results[-1]
    return {"task": last.task.to_json(), "host": last.host, "label": last.label, "points": points, "changes": changes}


def _confirmation(before: Result, after: Result, sweeps: Mapping[str, SweepFolder]) -> tuple[str, str]:
    """Returns the purpose and the text of a command that checks the step between two results."""
    job, manifest = sweeps[after.sweep].job(after.key), sweeps[after.sweep].manifest
    if before.commit and can_compare_revisions(before, after, job, manifest):
        arguments = ["--base", before.commit[:12], *repeating.sources(manifest), *repeating.overrides(job, manifest)]
        return "compare the earlier commit with your working tree", shlex.join(["tensorbench", "ab", *arguments])
    return "measure the task again", repeating.command(job, manifest)


def _last_step(series: Series) -> str:
    if not series.steps:
        return ""
    start, ratio = series.steps[-1]
    return f"{ratio_text(ratio)} since {series.results[start].sweep}"


def _sparkline(times_s: list[float]) -> str:
    """Draws the times as bars, where higher is slower. In a long series, a bar is the median of several sweeps."""
    count = min(len(times_s), _MAX_BARS)
    bars = [median_low(times_s[len(times_s) * n // count : len(times_s) * (n + 1) // count]) for n in range(count)]
    low, top = min(bars), sorted(bars)[-1 - count // 12]  # a spike may run off the top
    span = max(top - low, low / 5)  # the full height is a change of at least 20%, so noise stays low
    return "".join(_BARS[min(round((bar - low) / span * 7), 7)] for bar in bars)
