"""`tensorbench KEY=VALUE…`: measures a sweep and prints its results."""

from __future__ import annotations

from collections.abc import Sequence

from runner.api.sweeping import PlainSweep
from runner.cli import results
from runner.cli.dry_run import list_tasks
from runner.config import flags


def main(argv: list[str], commands: Sequence[str]) -> int:
    given = flags.parse(argv, results.FORMATS)
    if flags.show(given):
        return 0
    outcome = PlainSweep(given, commands).run(argv)
    if isinstance(outcome, list):
        list_tasks(outcome, given.format)
        return 0
    return results.conclude(outcome, given.format)
