"""Prepares jobs for a cluster: how many nodes each spans, which hosts run it, and what devices those hosts have."""

from __future__ import annotations

import itertools
import shutil
import time
import uuid
from dataclasses import replace
from pathlib import Path

from runner.api.measuring import Launcher, is_remote, launched
from runner.config.launcher import Call
from runner.core.errors import StorageError, UsageError, suggest
from runner.core.grouping import grouped
from runner.core.messages import say, warn
from runner.core.task import Job
from runner.engine.autodetect import is_open
from runner.engine.launcher_job import AutodetectOnNode
from runner.engine.peak_size import with_common_sizes
from runner.host import slurm
from runner.host.files import list_names, writing
from runner.worker.channel import decode

LATE_S = 5  # an answer may take this long to show in the folder after its job has ended

Host = str | None  # None is any node of the cluster


def with_node_counts(launcher: Launcher, jobs: list[Job]) -> list[Job]:
    """A collective spans all of hydra.launcher.nodes, and any other task takes one node."""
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
    """Turns a job whose `node` is a list of hosts into one job for each host."""
    hosts = {text: slurm.host_names(text) for text in {job.node for job in jobs if job.node}}
    if hosts and (known := slurm.node_problems()) is not None:
        for name in itertools.chain(*hosts.values()):
            if name not in known:
                raise UsageError(f"hosts= names {name}, which Slurm does not know. {suggest(name, list(known)[:20])}")
    return [replace(job, node=name) for job in jobs for name in (hosts[job.node] if job.node else [None])]


def completed(launcher: Launcher, output_dir: Path, jobs: list[Job]) -> list[Job]:
    """Has the cluster fill in what the config left open, such as the devices.

    Each host is asked for itself: if one host answered for all, a device that it lacks would be tried on none. A host
    that cannot answer gets the tasks that most of the others have.
    """
    jobs = on_each_host(jobs)
    # Jobs that differ only in their host are one question. `numbers` has the number of each job's question.
    seen: dict[str, int] = {}
    numbers = [seen.setdefault(repr(replace(job, node=None, number=0, directory=None)), len(seen)) for job in jobs]
    questions = list({number: replace(job, node=None) for number, job in zip(numbers, jobs, strict=True)}.values())
    asked: dict[Host, list[int]] = {}
    for number, job in zip(numbers, jobs, strict=True):
        if is_open(job):
            asked.setdefault(job.node, []).append(number)
    if not asked:
        return jobs
    problems = (slurm.node_problems() or {}) if any(asked) else {}
    if not (in_service := {host: of_host for host, of_host in asked.items() if not problems.get(host or "")}):
        raise StorageError(f"Slurm has no host in service among {', '.join(map(str, asked))}. See sinfo -R.")
    answers, causes = _ask(launcher, output_dir, questions, in_service)
    usual = {
        number: _usual_answer([answers[key] for key in keys])
        for number, keys in grouped(answers, lambda key: key[1]).items()
    }
    if not usual.keys() >= set(itertools.chain(*asked.values())):
        raise StorageError(f"the cluster did not run the job that asks: {causes[0] if causes else 'see sinfo -R'}")
    return with_common_sizes(
        [
            replace(answer, node=job.node, number=job.number, directory=job.directory)
            for number, job in zip(numbers, jobs, strict=True)
            for answer in (answers.get((job.node, number), usual[number]) if is_open(job) else [job])
        ]
    )


def _usual_answer(answers: list[list[Job]]) -> list[Job]:
    """Returns the answer that most hosts gave, preferring any that found no trouble."""
    alike = grouped(answers, lambda jobs: tuple(job.task.id for job in jobs)).values()
    return max(alike, key=lambda same: (not any(job.trouble for job in same[0]), len(same)))[0]


def _ask(
    launcher: Launcher, output_dir: Path, questions: list[Job], asked: dict[Host, list[int]]
) -> tuple[dict[tuple[Host, int], list[Job]], list[str]]:
    """Returns the completed jobs by host and question, and why any host did not answer."""
    say(f"asking {'each host' if any(asked) else 'a node of the cluster'} for its frameworks, devices and cores")
    with writing(scratch := output_dir / f".autodetect-{uuid.uuid4().hex}"):
        scratch.mkdir(parents=True)
    calls = [Call([call, *numbers], host=host) for call, (host, numbers) in enumerate(asked.items())]
    missing, ended_at = set(range(len(calls))), None
    try:
        with launched(launcher, scratch, AutodetectOnNode(questions, scratch), calls) as launch:
            while missing and not (ended_at and time.monotonic() - ended_at > LATE_S):
                if missing <= launch.ended(0.3):
                    ended_at = ended_at or time.monotonic()
                written = list_names(scratch)
                missing = {call for call in missing if f"{call}.json" not in written}
        answers = {
            (host, number): jobs
            for call, (host, numbers) in enumerate(asked.items())
            if call not in missing
            for number, jobs in zip(numbers, decode((scratch / f"{call}.json").read_bytes()), strict=True)
        }
        return answers, [launch.cause(call) for call in missing]
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
