"""Records the machine, the device and the libraries that a task was measured on."""

from __future__ import annotations

import numpy

from runner.host.environment import describe_machine
from runner.worker.probes.base import Probe, Stage


class Environment(Probe):
    def applies(self) -> bool:
        return self.trial.request.first

    def before(self, stage: Stage) -> None:
        if stage != "open":  # it comes first, so that a task which is skipped or fails has an environment too
            return
        backend, gpu, report, machine = self.trial.backend, self.trial.gpu, self.trial.report, describe_machine()
        if backend.on_cpu:
            device = {"name": machine["cpu"], "memory_bytes": machine["memory_bytes"]}
        else:
            device = backend.describe_device() | (gpu.describe() if gpu else {})
        versions = {"numpy": numpy.__version__, **backend.versions()}
        report.environment = machine | {"threads": backend.task.threads, "versions": versions, "device": device}
        report.cache_bytes = backend.cache_bytes()
