"""What `compare` and `ab` share: their flags, their output and their exit status."""

from __future__ import annotations

import argparse
import json
import math
from collections import Counter
from dataclasses import replace

from runner.analysis.columns import Column, aligned_lines
from runner.analysis.comparison import Comparison
from runner.analysis.labels import labels
from runner.cli.arguments import Parser
from runner.core.errors import suggest
from runner.core.messages import inert, say
from runner.core.result import Result
from runner.core.units import duration
from runner.core.verdict import VERDICTS


def add_flags(parser: Parser, threshold: str) -> None:
    parser.add_argument(
        "--threshold", type=_share, default=threshold, help=f"the least change that counts (default: {threshold}%)"
    )
    parser.add_argument("--metric", choices=("time_s", "device_time_s"), default="time_s", help="(default: time_s)")
    parser.add_argument("--format", type=str.lower, choices=("table", "json"), default="table")
    parser.add_argument(
        "--fail-on",
        type=_verdicts,
        default="slower,broken",
        metavar="VERDICTS",
        help=f"exit 1 on any of these, from {', '.join(VERDICTS)}, or none (default: slower,broken)",
    )


def show(comparisons: list[Comparison], given: argparse.Namespace, names: tuple[str, str]) -> int:
    if given.format == "json":
        print(json.dumps([each.to_json() for each in comparisons], indent=2))
    else:
        print(inert("\n".join(_table(comparisons, given.metric, names))))
    if all(each.verdict == "missing" for each in comparisons):
        say(f"error: nothing could be compared: no task has a {given.metric} on both sides.")
        return 1
    return int(any(each.verdict in given.fail_on for each in comparisons))


def _table(comparisons: list[Comparison], metric: str, names: tuple[str, str]) -> list[str]:
    def time(result: Result | None) -> str:
        if result is None:
            return "absent"
        if metric in result.metrics:
            return duration(result.metrics[metric])
        return "-" if result.status == "ok" else result.status

    shown = [replace(result, side=None, sweep="") for each in comparisons if (result := each.a or each.b)]
    rows, notes = [["task", *names, "ratio", "interval", "verdict"]], []
    for each, label in zip(comparisons, labels(shown), strict=True):
        ratio = each.ratio
        interval = f"{ratio.lo:.3g}–{ratio.hi:.3g}" if ratio and ratio.lo and ratio.hi else ""
        rows.append([label, time(each.a), time(each.b), f"{ratio.value:.3f}" if ratio else "", interval, each.verdict])
        for name, result in zip(names, (each.a, each.b), strict=True):
            if result is not None:
                notes += [f"{label}, {name}: {text}" for text in (result.reason, *result.missed) if text]
    lines = aligned_lines([Column(top, cells, 0 < n < 5) for n, (top, *cells) in enumerate(zip(*rows, strict=True))])
    counts = Counter(each.verdict for each in comparisons)
    return [*lines, "", *notes, ", ".join(f"{counts[name]} {name}" for name in VERDICTS if counts[name])]


def _share(text: str) -> float:
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a share. Write it as 10% or 0.1")
    if not text.strip().endswith("%") and value >= 1:
        raise argparse.ArgumentTypeError(f"{text} could be {value:g}% or {value * 100:g}%. Write the percent sign")
    return value / 100 if text.strip().endswith("%") else value


def _verdicts(text: str) -> set[str]:
    names = {name.strip().lower() for name in text.split(",")} - {"", "none"}
    for name in names - set(VERDICTS):
        raise argparse.ArgumentTypeError(f"{name} is no verdict. {suggest(name, VERDICTS)}")
    return names
