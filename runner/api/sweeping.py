"""A plain sweep: `tensorbench KEY=VALUE…`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from runner.api.duplicates import without_duplicates
from runner.api.launch import Launch
from runner.config import flags
from runner.config.sweep import Sweep
from runner.core.errors import UsageError
from runner.core.task import Job
from runner.engine.autodetect import Autodetect
from runner.engine.processes.pool import Pool


class PlainSweep(Launch):
    def __init__(self, given: argparse.Namespace, commands: Sequence[str] = ()) -> None:
        """`given` is the parsed command line. `commands` are the subcommands, to suggest for a misspelt one."""
        super().__init__({None: Sweep(flags.sources(given), given.overrides, commands, given.multirun)})
        self._wants_one_task = given.run or self.sweep.wants_single_run

    def complete(self, resolved: list[list[Job]], pool: Pool) -> list[Job]:
        (jobs,), sweep, launcher = resolved, self.sweep, self.launcher
        if len(jobs) > 1 and self._wants_one_task:
            raise UsageError(f"--run and hydra.mode=RUN are for one task, and this sweep has {len(jobs)}. Drop it.")
        if not launcher and not any(job.node for job in jobs):
            return completed_here(sweep, jobs, pool)
        from runner.api import cluster, measuring  # imported late, so that a dry run starts quickly

        jobs = cluster.with_node_counts(launcher, jobs)
        if sweep.settings.dry_run:
            return without_duplicates(cluster.on_each_host(completed_here(sweep, jobs, pool)))
        measuring.require_usable(launcher, "Run it on a machine of the cluster, or drop the launcher.")
        if measuring.is_remote(launcher):
            measuring.require_time(launcher, jobs)  # this is known before the cluster is kept busy with questions
            jobs = without_duplicates(cluster.completed(launcher, sweep.output_dir, jobs))
            sweep.refuse_above_limit(len({job.task for job in jobs}))
        else:
            jobs = completed_here(sweep, jobs, pool)
        measuring.require_time(launcher, jobs)
        return jobs


def completed_here(sweep: Sweep, jobs: list[Job], pool: Pool) -> list[Job]:
    """Fills in what the config left to this machine, and merges the tasks that turn out to be the same."""
    jobs = without_duplicates(Autodetect(pool).complete(jobs))
    sweep.refuse_above_limit(len(jobs))
    return jobs
