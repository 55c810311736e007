"""What `compare` and `ab` share: their flags, their output and their exit status."""

from __future__ import annotations

import argparse
import json
import math

from runner.analysis import verdict_table
from runner.analysis.comparison import Comparison
from runner.cli.arguments import Parser
from runner.core.errors import suggest
from runner.core.messages import say
from runner.core.verdict import VERDICTS


def add_flags(parser: Parser, threshold: str) -> None:
    parser.add_argument(
        "--threshold", type=_share, default=threshold, help=f"the least change that counts (default: {threshold}%)"
    )
    parser.add_argument("--metric", choices=("time_s", "device_time_s"), default="time_s", help="(default: time_s)")
    parser.add_format(["table", "json", "markdown"], "table")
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
        print(verdict_table.render(comparisons, given.metric, names, as_markdown=given.format == "markdown"))
    if all(each.verdict == "missing" for each in comparisons):
        say(f"error: nothing could be compared: no task has a {given.metric} on both sides.")
        return 1
    return int(any(each.verdict in given.fail_on for each in comparisons))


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
