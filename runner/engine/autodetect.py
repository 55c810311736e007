"""Fills in what only the machine can say: the framework, device, threads and size that were left to choose."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from runner.backends.catalog import frameworks, installed
from runner.core.loading import load
from runner.core.messages import say
from runner.core.task import ALL, ALL_CORES, AUTO, INSTALLED, Job, device_name
from runner.engine import locks
from runner.engine.peak_size import agreed, saturating
from runner.engine.processes.pool import Pool, template_key
from runner.engine.processes.worker import TaskEnded
from runner.host import machine
from runner.worker.channel import Message


def is_open(job: Job) -> bool:
    task = job.task
    return (
        bool(job.larger)
        or not job.backend_class
        or job.declared.counts_devices
        or task.threads == ALL_CORES
        or task.device_kind == AUTO
        or task.device.endswith(ALL)
    )


class Autodetect:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._cores = machine.usable_cores()
        self._may_have_accelerator = machine.may_have_accelerator()
        self._devices: dict[str, Message | TaskEnded] = {}

    def complete(self, jobs: list[Job]) -> list[Job]:
        """A job becomes one for each installed framework or each device, where that was asked for."""
        return agreed(self.gauged(jobs))

    def gauged(self, jobs: list[Job]) -> list[Job]:
        """Complete, but for their sizes being `agreed` with those of other machines."""
        jobs = [replace(job, task=replace(job.task, threads=job.task.threads or self._cores)) for job in jobs]
        jobs = [each for job in jobs for chosen in self._frameworks(job) for each in self._indices(chosen)]
        return [saturating(job, self._pool) if job.larger else job for job in jobs]

    def devices(self, job: Job) -> Message:
        """How many of each kind the job's framework sees, and which kind is best. Raises TaskEnded."""
        if (key := _probe_key(job)) not in self._devices:
            try:
                with self._pool.start(_probe(job), "probe") as worker:
                    self._devices[key] = worker.receive()
            except TaskEnded as ended:
                self._devices[key] = ended
        if isinstance(found := self._devices[key], TaskEnded):
            raise found
        return found

    def _frameworks(self, job: Job) -> list[Job]:
        if job.backend_class:
            return [job]
        # With none, NumPy is skipped and says what to install.
        found = installed(job.task.python) or [each for each in frameworks() if each.name == "numpy"]
        chosen = found if job.task.framework == INSTALLED else found[:1]
        return [replace(job, backend_class=each.target, task=replace(job.task, framework=each.name)) for each in chosen]

    def _indices(self, job: Job) -> Iterator[Job]:
        kind, _, index = job.task.device.partition(":")
        if kind == AUTO and not self._may_have_accelerator:
            kind = "cpu"
        seen: Message = {"best": "cpu", "counts": {}}
        if kind == AUTO or ((index == ALL or job.declared.counts_devices) and kind != "cpu"):
            try:
                with contextlib.nullcontext() if _probe_key(job) in self._devices else locks.probing(job, say):
                    seen = self.devices(job)
                    self._pool.settle()
            except TaskEnded as ended:
                if ended.status == "failed":  # a broken driver must not pass for a machine with only a CPU
                    reason = f"looking for {job.task.framework}'s devices failed: {ended.reason}. Name one in device="
                    yield replace(job, task=replace(job.task, device=kind), trouble=reason)
                    return
        kind = seen["best"] if kind == AUTO else kind
        count, is_whole = seen["counts"].get(kind, 0), job.declared.counts_devices or job.declared.is_collective
        first = 0 if index == ALL else int(index or 0)
        for each in range(max(1, count)) if index == ALL and not is_whole else [first]:
            placed = replace(job, task=replace(job.task, device=device_name(kind, each)))
            yield from (
                _for_devices(placed, None if kind == "cpu" else count) if job.declared.counts_devices else [placed]
            )


def _for_devices(job: Job, count: int | None) -> Iterator[Job]:
    make, task = load(job.workload_class), job.task
    for index, changes in make(**task.options).for_devices(task.device_index, count):
        declared = make(**task.options | changes).declaration()
        first, *larger = (
            {**rung, "options": {k: v for k, v in (rung["options"] | changes).items() if k not in declared.omitted}}
            for rung in ({"options": task.options}, *job.larger)
        )
        own = replace(task, device=device_name(task.device_kind, index), **first)
        yield replace(job, task=own, declared=declared, larger=larger)


def _probe(job: Job) -> Job:
    return replace(job, task=replace(job.task, device="cpu", mode="eager"), timeout=max(job.timeout, 60))


def _probe_key(job: Job) -> str:
    return template_key(_probe(job))
