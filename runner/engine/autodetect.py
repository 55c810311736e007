"""Fills in what only the machine can say: the framework, device, threads and size that the config left open."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from runner.backends.catalog import frameworks, installed
from runner.core.loading import load
from runner.core.messages import say
from runner.core.task import ALL, ALL_CORES, AUTO, INSTALLED, Job, device_name
from runner.engine import locks
from runner.engine.peak_size import with_common_sizes, with_peak_size
from runner.engine.processes.pool import Pool, template_key
from runner.engine.processes.worker import TaskEnded
from runner.host import machine
from runner.worker.protocol import Devices, ListDevices


def is_open(job: Job) -> bool:
    """Says whether the job leaves anything for the machine to fill in."""
    task = job.task
    is_device_open = task.device_kind == AUTO or task.device.endswith(ALL) or job.declared.counts_devices
    return is_device_open or bool(job.larger) or not job.backend_class or task.threads == ALL_CORES


class Autodetect:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._cores = machine.usable_cores()
        self._may_have_accelerator = machine.may_have_accelerator()
        self._devices: dict[str, Devices | TaskEnded] = {}

    def complete(self, jobs: list[Job]) -> list[Job]:
        """One job may become several: one for each installed framework, or for each device."""
        return with_common_sizes(self.complete_for_this_machine(jobs))

    def complete_for_this_machine(self, jobs: list[Job]) -> list[Job]:
        """Leaves each device with its own `size=peak`, to be made common once every machine has answered."""
        jobs = [replace(job, task=replace(job.task, threads=job.task.threads or self._cores)) for job in jobs]
        jobs = [job for open_job in jobs for job in _on_frameworks(open_job)]
        jobs = [job for open_job in jobs for job in self._on_devices(open_job)]
        return [with_peak_size(job, self._pool) if job.larger else job for job in jobs]

    def devices(self, job: Job) -> Devices:
        """Asks the job's framework, once, which devices it sees. Raises TaskEnded if it cannot say."""
        if (key := template_key(asking := _on_cpu(job))) not in self._devices:
            try:
                self._devices[key] = self._pool.ask(ListDevices(asking))
            except TaskEnded as ended:
                self._devices[key] = ended
        if isinstance(devices := self._devices[key], TaskEnded):
            raise devices
        return devices

    def _on_devices(self, job: Job) -> Iterator[Job]:
        kind, _, index = job.task.device.partition(":")
        if kind == AUTO and not self._may_have_accelerator:
            kind = "cpu"
        devices = Devices({}, "cpu", {})
        if kind == AUTO or ((index == ALL or job.declared.counts_devices) and kind != "cpu"):
            is_known = template_key(_on_cpu(job)) in self._devices
            try:
                with contextlib.nullcontext() if is_known else locks.holding_all_devices(job, say):
                    devices = self.devices(job)
                    self._pool.settle()
            except TaskEnded as ended:
                if ended.status == "failed":  # a broken driver must not pass for a machine with only a CPU
                    reason = f"looking for {job.task.framework}'s devices failed: {ended.reason}. Name one in device="
                    yield replace(job, task=replace(job.task, device=kind), trouble=reason)
                    return
        kind = devices.best if kind == AUTO else kind
        count, spans_devices = devices.counts.get(kind, 0), job.declared.counts_devices or job.declared.is_collective
        indices = range(1 if spans_devices else max(1, count)) if index == ALL else [int(index or 0)]
        for number in indices:
            placed = replace(job, task=replace(job.task, device=device_name(kind, number)))
            if job.declared.counts_devices:
                yield from _for_device_count(placed, None if kind == "cpu" else count)
            else:
                yield placed


def _on_frameworks(job: Job) -> list[Job]:
    if job.backend_class:
        return [job]
    # An interpreter that has no framework gets NumPy, whose task is then skipped with what to install.
    present = installed(job.task.python) or [framework for framework in frameworks() if framework.name == "numpy"]
    return [
        replace(job, backend_class=framework.target, task=replace(job.task, framework=framework.name))
        for framework in (present if job.task.framework == INSTALLED else present[:1])
    ]


def _for_device_count(job: Job, count: int | None) -> Iterator[Job]:
    """Tells the workload how many devices there are, and yields the jobs that it asks for, such as one a pair."""
    workload_class, task = load(job.workload_class), job.task
    for index, changes in workload_class(**task.options).for_devices(task.device_index, count):
        declared = workload_class(**task.options | changes).declaration()
        first, *larger = (
            {**size, "options": {k: v for k, v in (size["options"] | changes).items() if k not in declared.omitted}}
            for size in ({"options": task.options}, *job.larger)
        )
        changed = replace(task, device=device_name(task.device_kind, index), **first)
        yield replace(job, task=changed, declared=declared, larger=larger)


def _on_cpu(job: Job) -> Job:
    """Returns a job whose worker can start whatever devices there are."""
    return replace(job, task=replace(job.task, device="cpu", mode="eager"), imports=[], timeout=max(job.timeout, 60))
