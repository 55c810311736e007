"""Follows each task on each machine through the stored sweeps, and says where its time stepped and what changed."""

from __future__ import annotations

import json

from runner.analysis import asides
from runner.analysis.history import Series, described, history, overview
from runner.analysis.steps import LASTING
from runner.cli.arguments import Parser
from runner.storage.folder import SweepFolder
from runner.storage.several import named, results_of


def parser() -> Parser:
    parser = Parser("history", __doc__)
    parser.add_sweeps("all")
    parser.add_threshold("3%", "step that counts")
    parser.add_format(["table", "json", "markdown"], "table")
    return parser


def main(argv: list[str]) -> int:
    given = parser().parse(argv)
    every = [] if given.sweeps else SweepFolder.all(given.output_dir)
    sweeps = named(every or SweepFolder.find_all(given.sweeps, given.output_dir))
    found = history(sweeps, results_of(sweeps), given.threshold)
    if given.format == "json":
        print(json.dumps([each.to_json() for each in found], indent=2))
        return 0
    repeated = [each for each in found if len(each.points) > 1]
    top = asides.Aside(
        f"In {len(sweeps)} sweep{'s' * (len(sweeps) > 1)}, oldest first; higher is slower.", overview(repeated)
    )
    changes = [described(series, change) for series in found for change in series.changes]
    print(asides.as_text([*[top] * bool(repeated), *changes, asides.Aside(_summary(found))], given.format))
    return 0


def _summary(found: list[Series]) -> str:
    changes = [change for each in found for change in each.changes]
    said = [f"{len(changes) or 'No'} step{'s' * (len(changes) > 1)}."]
    if any(each.confirm for each in changes):
        said.append("A command beneath one holds the commit before it against your working tree.")
    if short := sum(len(each.points) < 2 * LASTING for each in found):
        said.append(
            f"{short} of {len(found)} tasks have fewer than the {2 * LASTING} sweeps on one machine that a step takes."
        )
    return " ".join(said)
