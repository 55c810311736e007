"""A sweep, from its command line to its folder."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace

from runner.api.destination import Destination
from runner.config import flags, llm
from runner.config.callbacks import Callbacks
from runner.config.composition import hydra_settings
from runner.config.sweep import Sweep
from runner.core.errors import UsageError
from runner.core.messages import warn
from runner.core.task import Job
from runner.engine.autodetect import Autodetect
from runner.engine.processes.pool import Pool
from runner.storage.folder import SweepFolder


def run(given: argparse.Namespace, argv: list[str], commands: Sequence[str] = ()) -> SweepFolder | list[Job]:
    """`given` is `argv` parsed. A dry run gives the jobs, and writes nothing."""
    sweep = Sweep(flags.sources(given), given.overrides, commands, given.multirun)
    jobs = sweep.jobs()
    if len(jobs) > 1 and (given.run or sweep.wants_single_run):
        raise UsageError(f"--run and hydra.mode=RUN are for one task, and this sweep has {len(jobs)}. Drop it.")
    for doubt in sweep.doubts(jobs):
        warn(doubt)
    hydra_settings.configure_logging(sweep.first)
    destination, callbacks = Destination(sweep), Callbacks({None: sweep}, warn)
    with Pool() as pool:
        launcher = hydra_settings.launcher(sweep.first)
        if sweep.settings.dry_run and not launcher and not any(job.node for job in jobs):
            return _completed(sweep, jobs, pool)

        from runner.api import cluster, launching, watching  # late, since a plain dry run needs none

        jobs = cluster.spanning(launcher, jobs)
        if sweep.settings.dry_run:
            return once_each(cluster.on_each_host(_completed(sweep, jobs, pool)))
        launching.require_usable(launcher, "Run it on a machine of the cluster, or drop the launcher.")
        if launching.is_remote(launcher):
            launching.require_time(launcher, jobs)
            jobs = once_each(cluster.completed(launcher, sweep.output_dir, jobs))
            sweep.refuse_above_limit(len({job.task for job in jobs}))
        else:
            jobs = _completed(sweep, jobs, pool)
        launching.require_time(launcher, jobs)
        folder = destination.create(jobs, argv)
        with folder.running(), watching.watching(folder, jobs, destination.tracking, callbacks) as watchers:
            launching.measure(folder, jobs, pool, launcher, watchers)
    return folder


def _completed(sweep: Sweep, jobs: list[Job], pool: Pool) -> list[Job]:
    sweep.refuse_above_limit(len(jobs := once_each(Autodetect(pool).complete(jobs))))
    return jobs


def once_each(jobs: list[Job]) -> list[Job]:
    kept: dict[str, Job] = {}
    for job in jobs:
        kept[job.key] = merged(kept[job.key], job) if job.key in kept else job
    if any(kept[job.key].measure != job.measure for job in jobs):
        warn("some points differ only in how long they are measured. Each runs once, with the first measure.* given.")
    return list(kept.values())


def merged(first: Job, again: Job) -> Job:
    """A point that is given twice runs once, with the labels, tags, parts and pass marks of both."""
    expect = {name: dict(marks) for name, marks in first.expect.items()}
    for name, marks in again.expect.items():
        for end, mark in marks.items():
            tighter = max if end == "min" else min
            expect.setdefault(name, {})[end] = tighter(mark, expect.get(name, {}).get(end, mark))
    tags = first.tags | {name: _both(first.tags.get(name), value) for name, value in again.tags.items()}
    parts = [*first.parts, *(each for each in again.parts if each not in first.parts)]
    label = llm.label_of(parts) if first.parts and again.parts else _both(first.label, again.label)
    return replace(first, expect=expect, label=label or None, tags=tags, parts=parts)


def _both(first: str | None, second: str | None) -> str:
    return ", ".join(filter(None, [first, None if f", {second}, " in f", {first}, " else second]))
