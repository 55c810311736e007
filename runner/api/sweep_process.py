"""The process behind `tensorbench.sweep` and the pytest plug-in. Its order is on standard input, as JSON."""

from __future__ import annotations

import json
import os
import signal
import sys
from dataclasses import replace
from typing import Any

from runner.api.destination import Destination
from runner.api.sweeping import PlainSweep
from runner.config import flags
from runner.config.sweep import Sweep
from runner.config.values.keywords import as_arguments
from runner.core.errors import Stopped, StorageError, UsageError
from runner.core.messages import warn
from runner.core.result import Result
from runner.core.task import Job
from runner.host.process import end_with_parent, explained, run_to_exit
from runner.storage.folder import SweepFolder
from runner.tracking.mirror import Mirror


def main() -> int:
    end_with_parent(signal.SIGTERM)
    os.set_inheritable(descriptor := int(sys.argv.pop()), False)
    order = json.load(sys.stdin)
    try:
        argv = [*order["argv"], *as_arguments(order.get("keys", {}))]
        reply = _store(argv, order["results"], order["command"]) if "results" in order else _sweep(argv)
    except (UsageError, StorageError, OSError) as error:
        known = explained(error) if isinstance(error, OSError) else error
        reply = {"error": str(known), "is_mistake": isinstance(known, UsageError)}
    except Stopped as stop:
        return stop.exit_status
    with open(descriptor, "w") as replies:
        json.dump(reply, replies)
    return 0


def _sweep(argv: list[str]) -> dict[str, Any]:
    given = flags.parse(argv)
    if given.help or given.hydra_help or given.cfg or given.info or given.shell_completion:
        raise UsageError("flags that only show something are for the command line. dry_run=True lists the tasks.")
    outcome = PlainSweep(given).run(argv)
    if isinstance(outcome, SweepFolder):
        return {"folder": str(outcome.path)}
    return {"jobs": [job.to_json() for job in outcome]}


def _store(argv: list[str], measured: list[dict[str, Any]], command: list[str]) -> dict[str, Any]:
    """Makes a sweep of results that were measured elsewhere. Given no results, it only checks `argv`."""
    given = flags.parse(argv)
    sweep = Sweep(flags.sources(given), given.overrides)
    sweep.refuse_points()
    destination, results = Destination(sweep), [Result.from_json(result) for result in measured]
    if not results:
        return {"folder": None}
    tags = {name: value for job in sweep.jobs() for name, value in job.tags.items()}
    jobs = [Job(r.task, "", "", r.declared, label=r.label, tags=tags, side=r.side, pair=r.pair) for r in results]
    folder = destination.create(jobs, command, program="pytest")
    commit = (folder.manifest.environment["git"] or {}).get("commit")
    with folder.running():
        for result in results:
            folder.save(replace(result, commit=commit, tags=tags))
        if destination.tracking:
            Mirror(folder, destination.tracking, warn).close()
    return {"folder": str(folder.path)}


if __name__ == "__main__":
    run_to_exit(main)
