"""Follows each task on each machine through the stored sweeps, and says where its time stepped and what changed."""

from __future__ import annotations

import json

from runner.analysis.history import Series, described, history, overview
from runner.analysis.steps import LASTING
from runner.cli.arguments import Parser
from runner.render import asides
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
    short, once = (sum(len(each.points) < least for each in found) for least in (2 * LASTING, 2))
    needs = f"a step takes {2 * LASTING} sweeps of one task on one machine"
    said = [f"{len(changes) or 'No'} step{'s' * (len(changes) > 1)}."]
    if short == len(found):
        said = [f"Too few sweeps to judge: {needs}."]
    elif short:
        said.append(f"{short} of {len(found)} tasks are not judged: {needs}.")
    if any(each.confirm for each in changes):
        said.append("A command beneath one holds the commit before it against your working tree.")
    return " ".join(said + [f"Measured only once, and left out: {once}."] * bool(once))
