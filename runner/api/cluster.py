"""Jobs as a cluster is to run them: over how many nodes, on which hosts, and with what each host has."""

from __future__ import annotations

import json
import shutil
import time
import uuid
from dataclasses import replace
from pathlib import Path

from runner.api.launching import Launcher, is_remote, launched
from runner.config.launcher import Call
from runner.core.errors import StorageError, UsageError, suggest
from runner.core.grouping import grouped
from runner.core.messages import say, warn
from runner.core.task import Job
from runner.engine.autodetect import is_open
from runner.engine.launcher_job import AutodetectOnNode
from runner.engine.peak_size import agreed
from runner.host import slurm
from runner.host.files import list_names, writing

LATE_S = 5  # that an answer may take to show after its job has ended


def spanning(launcher: Launcher, jobs: list[Job]) -> list[Job]:
    """A collective takes all of hydra.launcher.nodes, and any other task one."""
    nodes = (launcher.get("nodes") or 1) if launcher and is_remote(launcher) else 1
    if any(job.node for job in jobs):
        if not is_remote(launcher):
            raise UsageError("hosts= needs Slurm to reach them. Add hydra/launcher=submitit_slurm.")
        if nodes > 1:
            raise UsageError("hosts= runs each task on each host by itself, so drop hydra.launcher.nodes.")
    if nodes > 1 and not any(job.declared.is_collective for job in jobs):
        warn("only a collective spans hydra.launcher.nodes, so each task takes one. hosts= runs it on several.")
    return [replace(job, task=replace(job.task, nodes=nodes)) if job.declared.is_collective else job for job in jobs]


def on_each_host(jobs: list[Job]) -> list[Job]:
    lists = {text: slurm.host_names(text) for text in {job.node for job in jobs if job.node}}
    if lists and (known := slurm.node_problems()) is not None:
        for name in (name for names in lists.values() for name in names if name not in known):
            raise UsageError(f"hosts= names {name}, which Slurm does not know. {suggest(name, list(known)[:20])}")
    return [replace(job, node=name) for job in jobs for name in (lists[job.node] if job.node else [None])]


def completed(launcher: Launcher, output_dir: Path, jobs: list[Job]) -> list[Job]:
    """Each host is asked for itself, or a device that one lacks would be tried on none. One that cannot answer gets
    the tasks that most have."""
    jobs = on_each_host(jobs)
    points: dict[str, int] = {}  # each is sent once, however many hosts have it
    places = [points.setdefault(repr(replace(job, node=None, number=0, directory=None)), len(points)) for job in jobs]
    distinct = list({place: replace(job, node=None) for place, job in zip(places, jobs, strict=True)}.values())
    troubles = (slurm.node_problems() or {}) if any(job.node for job in jobs) else {}
    asked: dict[str | None, list[int]] = {}
    for place, job in zip(places, jobs, strict=True):
        if is_open(job):
            asked.setdefault(job.node, []).append(place)
    if not asked:
        return jobs
    if not (usable := {host: own for host, own in asked.items() if not troubles.get(host or "")}):
        raise StorageError(f"Slurm has no host in service among {', '.join(map(str, asked))}. See sinfo -R.")
    answers, causes = _ask(launcher, output_dir, distinct, usable)
    anyones = {}
    for place, own in grouped(answers.items(), lambda answer: answer[0][1]).items():
        alike = grouped((found for _, found in own), lambda found: tuple(job.task.id for job in found)).values()
        anyones[place] = max(alike, key=lambda same: (not any(job.trouble for job in same[0]), len(same)))[0]
    if any(place not in anyones for own in asked.values() for place in own):
        raise StorageError(f"the cluster did not run the job that asks: {causes[0] if causes else 'see sinfo -R'}")
    return agreed(
        [
            replace(each, node=job.node, number=job.number, directory=job.directory)
            for place, job in zip(places, jobs, strict=True)
            for each in (answers.get((job.node, place), anyones[place]) if is_open(job) else [job])
        ]
    )


def _ask(
    launcher: Launcher, output_dir: Path, jobs: list[Job], asked: dict[str | None, list[int]]
) -> tuple[dict[tuple[str | None, int], list[Job]], list[str]]:
    say(f"asking {'each host' if any(asked) else 'a node of the cluster'} for its frameworks, devices and cores")
    with writing(scratch := output_dir / f".autodetect-{uuid.uuid4().hex}"):
        scratch.mkdir(parents=True)
    calls = [Call([number, *places], host=host) for number, (host, places) in enumerate(asked.items())]
    try:
        with launched(launcher, scratch, AutodetectOnNode(jobs, scratch), calls) as launch:
            over_at = None
            while missing := {
                n for names in [list_names(scratch)] for n in range(len(calls)) if f"{n}.json" not in names
            }:
                if (
                    missing <= launch.ended(0.3)
                    and time.monotonic() - (over_at := over_at or time.monotonic()) > LATE_S
                ):
                    break
        answers = {
            (call.host, place): list(map(Job.from_json, found))
            for number, call in enumerate(calls)
            if number not in missing
            for place, found in zip(
                call.numbers[1:], json.loads((scratch / f"{number}.json").read_bytes()), strict=True
            )
        }
        return answers, [launch.cause(number) for number in missing]
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
