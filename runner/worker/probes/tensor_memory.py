"""Finds the most memory that tensors hold during one iteration, beyond the inputs."""

from __future__ import annotations

from collections.abc import Callable

from runner.worker.probes.base import Probe


class TensorMemory(Probe):
    def watch_call(self, number: int, call: Callable[[], None]) -> None:
        if number != 2:  # the first call also allocates what the framework keeps, such as workspaces
            return call()
        pending = [call]
        if (size_bytes := self.trial.backend.tensor_bytes(lambda: pending.pop()())) is not None:
            self.trial.report.metrics["tensor_memory_bytes"] = size_bytes
        if pending:  # a backend that cannot count may not have run the iteration
            call()
