"""Has the framework count the operations of one iteration, which shows whether it dropped any of the work."""

from __future__ import annotations

from collections.abc import Callable

from runner.worker.probes.base import Probe


class OperationCount(Probe):
    def watch_call(self, number: int, call: Callable[[], None]) -> None:
        if number != 1:
            call()
        elif count := self.trial.backend.count(call):
            report = self.trial.report
            report.metrics |= _known(counted_flops=count.flops, counted_bytes=count.bytes)
            report.round.readings.update(_known(counted_all_flops=count.all_flops, counted_kernels=count.kernels))


def _known(**figures: float | None) -> dict[str, float]:
    return {name: figure for name, figure in figures.items() if figure is not None}
