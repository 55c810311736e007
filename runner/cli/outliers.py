"""Names the hosts and devices that are slower than their siblings at the same work, or wrong. Exits 1 on any."""

from __future__ import annotations

import json

from runner.analysis.outliers import SIBLINGS, Survey, as_asides, survey
from runner.cli.arguments import Parser
from runner.core.messages import say, warn
from runner.render import asides
from runner.storage.folder import SweepFolder


def parser() -> Parser:
    parser = Parser("outliers", __doc__)
    parser.add_sweeps()
    parser.add_threshold("5%", "slowness that counts")
    parser.add_format(["table", "json", "markdown"], "table")
    return parser


def main(argv: list[str]) -> int:
    given = parser().parse(argv)
    folders = SweepFolder.find_all(given.sweeps, given.output_dir)
    results = [result for folder in folders for result in folder.results()]
    found = survey(results, given.threshold)
    if pending := sum(each.status == "pending" for each in results):
        warn(f"{pending} tasks have no result yet. `tensorbench resume` measures them.")
    if given.format == "json":
        print(json.dumps([each.to_json() for each in found.outliers], indent=2))
        say(_summary(found))
        return int(bool(found.outliers))
    print(asides.as_text([*as_asides(found.outliers), asides.Aside(_summary(found))], given.format))
    return int(bool(found.outliers))


def _summary(found: Survey) -> str:
    count = len({each.owner for each in found.outliers})
    named = f"{count} outlier{'s' * (count > 1)}" if count else "No outlier"
    if not found.compared:
        return f"{named}. " * bool(count) + (
            f"Too few siblings to compare speeds: that needs {SIBLINGS} hosts or devices of one model at one task, "
            f"and the most here is {found.most_siblings}. Sweep with hosts= or device.index=all, or name more sweeps."
        )
    lonely = f" {found.lonely:,} more had too few siblings, and were not compared." * bool(found.lonely)
    return f"{named} among {found.compared:,} results.{lonely}"
