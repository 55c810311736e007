"""Shows what `profile=true` recorded: the operators that take a task's time, and under `ab` those that changed."""

from __future__ import annotations

from collections.abc import Sequence

from runner.core.metrics import METRICS
from runner.core.result import Result
from runner.core.units import duration
from runner.render.columns import Column
from runner.render.findings.finding import Finding
from runner.render.labels import labels

_MAX_OPERATORS = 5
_MAX_NAME = 60  # the name of a GPU kernel can fill a page


def profiles(results: Sequence[Result], max_operators: int = _MAX_OPERATORS) -> list[Finding]:
    """Returns a table of the longest operators for each result that was profiled."""
    if not any(result.details.get("operators") for result in results):
        return []  # making the labels of a large sweep takes time
    labelled = zip(results, labels(results), strict=True)
    return [_profile(result, label, max_operators) for result, label in labelled if result.details.get("operators")]


def _profile(result: Result, label: str, max_operators: int) -> Finding:
    operators = result.details["operators"]  # the longest comes first
    shown, total_s = operators[:max_operators], sum(op["time_s"] for op in operators)
    if rest := operators[max_operators:]:
        shown.append({"name": f"{len(rest)} more"} | {key: sum(op[key] for op in rest) for key in ("calls", "time_s")})
    columns = [
        Column("operator", [_shortened(op["name"]) for op in shown]),
        Column("calls", [f"{op['calls']:g}" for op in shown], right=True),
        Column("own time", [duration(op["time_s"]) for op in shown], right=True),
        Column("share", [METRICS["roofline_pct"].text(100 * op["time_s"] / (total_s or 1)) for op in shown], True),
    ]
    what = "kernels ran for" if "kernel_time_s" in result.metrics else "operators took"
    time = duration(result.metrics.get("kernel_time_s", total_s))
    return Finding(f"{label}: under the profiler its {what} {time} (traces/{result.key}.json)", columns)


def profile_changes(label: str, a: Result | None, b: Result | None, side_names: tuple[str, str]) -> list[Finding]:
    """Returns a table of the operators whose time differs most between two sides, if both were profiled."""
    old, new = ({op["name"]: op for op in side.details.get("operators", [])} if side else {} for side in (a, b))
    if not old or not new or old == new:
        return []
    changes_s = {name: new.get(name, {}).get("time_s", 0) - old.get(name, {}).get("time_s", 0) for name in old | new}
    names = sorted(changes_s, key=lambda name: -abs(changes_s[name]))[:_MAX_OPERATORS]
    columns = [Column("operator", list(map(_shortened, names)))]
    for heading, operators in zip(side_names, (old, new), strict=True):
        cells = [f"{duration(op['time_s'])} in {op['calls']:g}" if op else "none" for op in map(operators.get, names)]
        columns.append(Column(heading, cells, right=True))
    signed = [("-" if changes_s[name] < 0 else "+") + duration(abs(changes_s[name])) for name in names]
    sentence = f"{label}: the operators that changed most, with their calls, in one profile of each side"
    return [Finding(sentence, [*columns, Column("change", signed, right=True)])]


def _shortened(name: str) -> str:
    return name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - 1]}…"
