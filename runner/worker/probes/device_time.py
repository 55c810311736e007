"""Times an iteration by the device's own clock.

That takes extra calls after the timing, because the device is held back while the work is queued, which would spoil
the host's times.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from runner.worker.probes.base import Probe, Stage
from runner.worker.trial import Trial

SAMPLES = 5
MAX_QUEUED = 32  # iterations in one sample, since a device's queue has a limit


class DeviceTime(Probe):
    order = 1

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self._samples_s: list[float | None] = []  # None is a sample that the backend could not take

    def applies(self) -> bool:
        return not self.trial.backend.on_cpu

    def after(self, stage: Stage) -> None:
        if stage == "time" and self.trial.request.times_device:
            self._samples_s.append(self._sample_s())

    def report(self) -> None:
        trial, timer, last = self.trial, self.trial.timer, self.trial.blocks[-1]
        # The parent needs the waits in an iteration to tell whether the device's clock missed some of the work.
        batch = min(last.iters, timer.operation.calls_per_prepare or last.iters)
        trial.report.round.readings["waits"] = max(len(timer.operation.phases), 1) if timer.wait_each else 1 / batch
        if not self._samples_s:
            count = SAMPLES if last.iteration_s < trial.request.job.measure.time else 1
            while len(self._samples_s) < count and None not in self._samples_s:
                self._samples_s.append(self._sample_s())
        if None not in self._samples_s and (time_s := median(sample or 0 for sample in self._samples_s)):
            trial.report.round.readings["device_time_s"] = time_s

    def _sample_s(self) -> float | None:
        timer, operation, last = self.trial.timer, self.trial.timer.operation, self.trial.blocks[-1]
        if not operation.has_device_time:
            return None
        iters = 1 if timer.wait_each else min(last.iters, MAX_QUEUED, operation.calls_per_prepare or MAX_QUEUED)

        def repeat(phase: Callable[[], Any]) -> None:
            for _ in range(iters):
                timer.output = None
                timer.output = phase()

        timer.prepare()
        phases_s = []
        for phase in operation.phases.values() or [operation.run]:
            phases_s.append(self.trial.backend.device_time_s(partial(repeat, phase), iters * last.queue_s / last.iters))
            operation.wait()
        timer.calls += iters
        return None if None in phases_s else sum(filter(None, phases_s)) / iters
