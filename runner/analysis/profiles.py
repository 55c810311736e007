"""`profile=true`: the operators that take a task's time, and under `ab` those that changed."""

from __future__ import annotations

from collections.abc import Sequence

from runner.core.metrics import METRICS
from runner.core.result import Result
from runner.core.units import duration
from runner.render.asides import Aside
from runner.render.columns import Column
from runner.render.labels import labels

SHOWN = 5
_LONGEST_NAME = 60  # a GPU kernel's may run to a page


def profiles(results: Sequence[Result], shown: int = SHOWN) -> list[Aside]:
    if not any(result.details.get("operators") for result in results):
        return []
    found = []
    for result, label in zip(results, labels(results), strict=True):
        if operators := result.details.get("operators"):
            total_s, top = sum(each["time_s"] for each in operators), operators[:shown]
            if rest := operators[shown:]:
                top = [
                    *top,
                    {
                        "name": f"{len(rest)} more",
                        **{key: sum(each[key] for each in rest) for key in ("calls", "time_s")},
                    },
                ]
            what = "kernels ran for" if "kernel_time_s" in result.metrics else "operators took"
            columns = [
                Column("operator", [_short(each["name"]) for each in top]),
                Column("calls", [f"{each['calls']:g}" for each in top], right=True),
                Column("own time", [duration(each["time_s"]) for each in top], right=True),
                Column(
                    "share", [METRICS["roofline_pct"].text(100 * each["time_s"] / (total_s or 1)) for each in top], True
                ),
            ]
            time = duration(result.metrics.get("kernel_time_s", total_s))
            found.append(Aside(f"{label}: under the profiler its {what} {time} (traces/{result.key}.json)", columns))
    return found


def changes(label: str, a: Result | None, b: Result | None, sides: tuple[str, str]) -> list[Aside]:
    first, second = (
        {each["name"]: each for each in side.details.get("operators", [])} if side else {} for side in (a, b)
    )
    if not first or not second or first == second:
        return []
    gains = {
        name: second.get(name, {}).get("time_s", 0) - first.get(name, {}).get("time_s", 0) for name in first | second
    }
    names = sorted(gains, key=lambda name: -abs(gains[name]))[:SHOWN]
    columns = [Column("operator", list(map(_short, names)))]
    for heading, side in zip(sides, (first, second), strict=True):
        cells = [
            f"{duration(each['time_s'])} in {each['calls']:g}" if (each := side.get(name)) else "none" for name in names
        ]
        columns.append(Column(heading, cells, right=True))
    columns.append(Column("change", [f"{'-+'[gains[name] >= 0]}{duration(abs(gains[name]))}" for name in names], True))
    return [Aside(f"{label}: the operators that changed most, with their calls, in one profile of each side", columns)]


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
