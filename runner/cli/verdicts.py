"""What `compare` and `ab` share: their flags, their output and their exit status."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path

from runner.analysis.comparison import Comparison
from runner.analysis.provenance import measured_on
from runner.cli.arguments import Parser
from runner.core.errors import suggest
from runner.core.messages import say
from runner.core.verdict import VERDICTS
from runner.host.files import write_out
from runner.render import verdict_table
from runner.render.junit import verdicts_as_junit
from runner.render.markup import escaped
from runner.render.notes import warnings_once


def add_flags(parser: Parser, threshold: str) -> None:
    parser.add_threshold(threshold, "change that counts")
    parser.add_argument("--metric", choices=("time_s", "device_time_s"), default="time_s", help="(default: time_s)")
    parser.add_format(["table", "json", "markdown"], "table")
    for name, what in (("markdown", "as Markdown"), ("junit", "as JUnit's XML")):
        parser.add_argument(f"--{name}", type=_file, metavar="FILE", help=f"also write the verdicts there, {what}")
    parser.add_argument(
        "--fail-on",
        type=_verdicts,
        default="slower,broken",
        metavar="VERDICTS",
        help=f"exit 1 on any of these, from {', '.join(VERDICTS)}, or none (default: slower,broken)",
    )


def show(comparisons: list[Comparison], given: argparse.Namespace, names: tuple[str, str], legend: str = "") -> int:
    if given.format == "json":
        print(json.dumps([each.to_json() for each in comparisons], indent=2))
    else:
        print(verdict_table.render(comparisons, given.metric, names, as_markdown=given.format == "markdown"))
    if given.markdown:
        sides = [side for each in comparisons for side in (each.a, each.b) if side]
        parts = [verdict_table.render(comparisons, given.metric, names, as_markdown=True), escaped(legend)]
        parts += [*(f"Warning: {escaped(text)}" for text in warnings_once(sides)), escaped(measured_on(sides))]
        write_out(given.markdown, "\n\n".join(filter(None, parts)) + "\n")
    if given.junit:
        write_out(given.junit, verdicts_as_junit(comparisons, given.metric, given.fail_on))
    if all(each.verdict == "missing" for each in comparisons):
        say(f"error: nothing could be compared: no task has a {given.metric} on both sides.")
        return 1
    return int(any(each.verdict in given.fail_on for each in comparisons))


def _file(text: str) -> Path:
    path = Path(os.path.expanduser(text))
    if os.path.isdir(path) or (os.path.isfile(path) and path.suffix.lower() in (".json", ".yaml", ".db", ".py")):
        raise argparse.ArgumentTypeError(f"{text} is a folder, or a file of another kind. Give a new name")
    return path


def _verdicts(text: str) -> set[str]:
    names = {name.strip().lower() for name in text.split(",")} - {"", "none"}
    for name in names - set(VERDICTS):
        raise argparse.ArgumentTypeError(f"{name} is no verdict. {suggest(name, VERDICTS)}")
    return names
