"""Finds the fastest setting at each point of a sweep, and prints the overrides that choose it."""

from __future__ import annotations

import json
import shlex

from runner.api.tuning import Setting, Tuned, tune
from runner.cli.arguments import Parser
from runner.cli.dry_run import list_tasks
from runner.config.composition.composer import Sources
from runner.core.messages import printable, say, warn
from runner.core.task import Job
from runner.render.columns import Column, aligned_lines, filled
from runner.render.labels import labels
from runner.render.markup import escaped, markdown_table
from runner.render.notes import warnings_once
from runner.render.rows import Row


def parser() -> Parser:
    parser = Parser("tune", __doc__)
    parser.add_overrides("they may sweep, and each point is tuned by itself")
    parser.add_argument(
        "--over", action="append", required=True, metavar="KEY=VALUE", help="KEY=A,B,C: the settings to try; repeats"
    )
    parser.add_format(["table", "json", "markdown"], "table")
    return parser


def main(argv: list[str]) -> int:
    given = parser().parse_intermixed_args(argv)
    shared = [*([f"output_dir={given.output_dir}"] if given.output_dir else []), *given.overrides]
    outcome = tune(Sources(given.config_dir, None, given.config_name), shared, given.over, ["tune", *argv])
    points = [each for each in outcome if isinstance(each, Tuned)]
    if not points:
        list_tasks([each for each in outcome if isinstance(each, Job)])
        return 0
    for text in warnings_once(each.result for each in points if each.best is not None):
        warn(text)
    if given.format == "json":
        print(json.dumps([each.to_json() for each in points], indent=2))
    else:
        print(_table(points, given.format == "markdown"))
    if beaten := sum(each.best is None for each in points):
        say(f"error: no setting works at {beaten} of {len(points)} points.")
    return int(any(each.best is None or each.result.missed for each in points))


def _table(points: list[Tuned], as_markdown: bool) -> str:
    rows, names = [Row(each.result, {}, {}, "") for each in points], labels([each.result for each in points])
    columns = [
        Column("task", names),
        Column("time", [row.text("time_s") or "-" for row in rows], right=True),
        Column("95%", [row.spread for row in rows], right=True),
        Column("", [row.marks for row in rows]),
        Column("best", [_overrides(each.best) if each.best is not None else "none" for each in points]),
    ]
    notes = []
    for name, point in zip(names, points, strict=True):
        notes += [f"{name}: not shown to be slower: {_overrides(each)}" for each in point.tied]
        notes += [f"{name}: {result.status} with {_overrides(each)}: {result.reason}" for each, result in point.lost]
    if as_markdown:
        return "\n\n".join([markdown_table(filled(columns)), *(f"Note on {escaped(note)}" for note in notes)])
    return printable("\n".join([*aligned_lines(filled(columns)), *[""] * bool(notes), *notes]))


def _overrides(setting: Setting) -> str:
    """To paste into a shell."""
    return shlex.join(
        f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in setting.items()
    )
