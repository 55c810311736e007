"""Each task on each machine through the stored sweeps: since when is it slower, and what changed then?"""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runner.analysis.provenance import environment_changes
from runner.analysis.steps import steps
from runner.config import repeating
from runner.core.grouping import grouped
from runner.core.result import Result
from runner.core.units import duration
from runner.render.asides import Aside
from runner.render.columns import Column, filled
from runner.render.labels import labels
from runner.render.rows import times
from runner.storage.folder import SweepFolder

THRESHOLD = 0.03
BARS, SPARK_WIDTH = "▁▂▃▄▅▆▇█", 30


@dataclass(frozen=True)
class Change:
    place: int  # of the first point after it
    ratio: float
    what: list[str]  # differs between the points on its two sides
    confirm: str | None


@dataclass(frozen=True)
class Series:
    name: str
    points: list[Result]
    changes: list[Change]

    @property
    def times_s(self) -> list[float]:
        return [each.metrics["time_s"] for each in self.points]

    def to_json(self) -> dict[str, Any]:
        def where(result: Result) -> dict[str, Any]:
            return {"sweep": result.sweep, "commit": result.commit}

        last = self.points[-1]
        return {
            "task": last.task.to_json(),
            "host": last.host,
            "label": last.label,
            "points": [where(each) | {"time_s": each.metrics["time_s"]} for each in self.points],
            "changes": [
                where(self.points[each.place]) | {"ratio": each.ratio, "what": each.what, "confirm": each.confirm}
                for each in self.changes
            ],
        }


def history(
    folders: Mapping[str, SweepFolder], results: Sequence[Result], threshold: float = THRESHOLD
) -> list[Series]:
    """`folders` are by the results' `sweep`. The sides of `ab` are left out: one may be another revision, and both
    share the machine. A round of `measure.duration` measures what is sustained, so those make a series of their own."""
    timed = [each for each in results if each.metrics.get("time_s") and not each.side and not each.is_unfinished]
    timed.sort(key=lambda each: folders[each.sweep].manifest.created_at)
    found = list(grouped(timed, lambda each: (each.host, each.task.id, "timeline" in each.details)).values())
    names: dict[int, str] = {}
    for own in grouped(found, lambda points: len(points) > 1).values():  # those seen once are not shown beside the rest
        several = len({points[-1].host for points in own}) > 1
        lasts = [replace(points[-1], sweep="", files={}, node=points[-1].host if several else None) for points in own]
        names |= dict(zip(map(id, own), labels(lasts), strict=True))
    return [
        Series(
            names[id(points)] + " (sustained)" * ("timeline" in points[-1].details),
            points,
            [
                _change(folders, points, *each)
                for each in steps([point.metrics["time_s"] for point in points], threshold)
            ],
        )
        for points in found
    ]


def _change(folders: Mapping[str, SweepFolder], points: list[Result], place: int, ratio: float) -> Change:
    def record(result: Result) -> list[dict[str, Any]]:
        git = folders[result.sweep].manifest.environment.get("git") or {}
        own = {
            "commit": result.commit and result.commit[:12],
            "uncommitted changes": git.get("dirty"),
            "code": result.files,
        }
        return [own | result.environment]

    before, after, confirm = points[place - 1], points[place], None
    if before.commit and (before.commit != after.commit or before.code != after.code):
        folder = folders[after.sweep]
        words = repeating.sources(folder.manifest) + repeating.overrides(job := folder.job(after.key), folder.manifest)
        if folder.manifest.program == "tensorbench" and not (job.declared.processes or job.task.together):
            confirm = shlex.join(["tensorbench", "ab", "--base", before.commit[:12], *words])
    return Change(place, ratio, environment_changes(record(before), record(after)), confirm)


def overview(found: Sequence[Series]) -> list[Column]:
    def last_step(series: Series) -> str:
        return "".join(f"{times(each.ratio)} since {series.points[each.place].sweep}" for each in series.changes[-1:])

    return filled(
        [
            Column("task", [each.name for each in found]),
            Column("sweeps", [str(len(each.points)) for each in found], right=True),
            Column("time", [sparkline(each.times_s) for each in found]),
            Column("latest", [duration(each.times_s[-1]) for each in found], right=True),
            Column("last step", list(map(last_step, found))),
        ]
    )


def described(series: Series, change: Change) -> Aside:
    before, after = series.points[change.place - 1 : change.place + 1]
    moved = f"{times(max(change.ratio, 1 / change.ratio))} {'slower' if change.ratio > 1 else 'faster'}"
    what = (
        f"What changed: {'; '.join(change.what)}"
        if change.what
        else "Nothing on record changed, so look at the machine"
    )
    return Aside(f"{series.name}: {moved} between {before.sweep} and {after.sweep}. {what}.", command=change.confirm)


def sparkline(times_s: list[float]) -> str:
    """Higher is slower. A bar is the median of its sweeps, and the full height is at least 20%, so noise stays low."""
    count = min(len(times_s), SPARK_WIDTH)
    parts = (sorted(times_s[len(times_s) * n // count : len(times_s) * (n + 1) // count]) for n in range(count))
    values = [each[(len(each) - 1) // 2] for each in parts]
    low, top = min(values), sorted(values)[-1 - len(values) // 12]  # a spike may run off the top
    span = max(top - low, low / 5)
    return "".join(BARS[min(round((value - low) / span * 7), 7)] for value in values)
