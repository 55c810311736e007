"""`tensorbench KEY=VALUE…`: resolve, measure, show."""

from __future__ import annotations

from dataclasses import replace

from runner.api import launching, running
from runner.api.destination import Destination
from runner.cli import SUBCOMMANDS
from runner.config import flags, hydra_settings
from runner.config.sweep import Sweep
from runner.core.errors import UsageError
from runner.core.messages import inert, warn
from runner.core.task import Job, Task, flatten
from runner.engine.autodetect import Autodetect, is_open
from runner.engine.pool import Pool


def main(argv: list[str]) -> int:
    given = flags.parse(argv)
    if flags.show(given):
        return 0
    sweep = Sweep(flags.sources(given), given.overrides, SUBCOMMANDS)
    jobs = sweep.jobs()
    if len(jobs) > 1 and (given.run or hydra_settings.wants_single_run(sweep.first)):
        raise UsageError(f"--run and hydra.mode=RUN are for one task, and this sweep has {len(jobs)}. Drop it.")
    for key in sweep.idle_options(jobs):
        warn(f"{key} has no effect on any task. Check the other options, such as workload.route.")
    hydra_settings.configure_logging(sweep.first)

    destination = Destination(sweep)
    launcher = None if sweep.settings.dry_run else hydra_settings.launcher(sweep.first)
    launching.require_usable(launcher, "Run it on a machine of the cluster, or drop the launcher.")
    with Pool() as pool:
        if launching.is_remote(launcher) and any(map(is_open, jobs)):
            jobs = launching.autodetect_on_a_node(launcher, destination.output_dir, jobs)
        autodetect = Autodetect(pool)
        jobs = once_each([each for job in jobs for each in autodetect.complete(job)])
        sweep.refuse_above_limit(len(jobs))
        if sweep.settings.dry_run:
            list_tasks(jobs)
            return 0
        folder = destination.create(jobs, argv)
        with folder.running():
            launching.measure(folder, jobs, destination.tracking, pool, launcher)
    return running.conclude(folder)


def once_each(jobs: list[Job]) -> list[Job]:
    """A point that is given twice runs once, held to the pass marks of both."""
    kept: dict[str, Job] = {}
    differently = False
    for job in jobs:
        if (first := kept.setdefault(job.key, job)) is not job:
            differently |= first.measure != job.measure
            expect = {name: dict(marks) for name, marks in first.expect.items()}
            for name, marks in job.expect.items():
                for end, mark in marks.items():
                    tighter = max if end == "min" else min
                    expect.setdefault(name, {})[end] = tighter(mark, expect.get(name, {}).get(end, mark))
            kept[job.key] = replace(first, expect=expect)
    if differently:
        warn("some points differ only in how long they are measured. Each runs once, with the first measure.* given.")
    return list(kept.values())


def list_tasks(jobs: list[Job]) -> None:
    """A line for each, as the overrides that would run it."""
    plain = Task("", "", "", 0).flat()
    keys = {"options": "workload", "compile": "framework.compile", "env": "env"}
    for job in jobs:
        task = job.task
        fields = {name: getattr(task, name) for name in ("workload", "framework", "device", "size", "dtype", "threads")}
        fields |= {name: value for name in ("tf32", "mode", "seed") if (value := getattr(task, name)) != plain[name]}
        fields |= {
            f"measure.{name}": value for name in ("cache", "sync") if (value := getattr(task, name)) != plain[name]
        }
        fields |= {"framework.python": task.python, **flatten({key: getattr(task, name) for name, key in keys.items()})}
        words = (
            f"{name}={str(value).lower() if isinstance(value, bool) else value}"
            for name, value in fields.items()
            if value is not None
        )
        print(inert(f"{job.key}  {' '.join(words)}"))
