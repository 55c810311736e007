"""Has the outputs of the user's code compared with its reference, in another process, when a round brings new ones."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import IO, Any

from runner.core.errors import StorageError
from runner.core.notice import Notice, doubt
from runner.core.task import Job
from runner.engine.processes.worker import TaskEnded, Worker
from runner.worker.protocol import CheckOutputs, Request, RoundReport, RunRound
from runner.workloads.user.base import OWN_RUN

SUSPICIOUS = 15  # code that is this many times as fast as its reference may be replaying a result

StartWorker = Callable[[Request, IO[bytes] | None], AbstractContextManager[Worker]]


class ReferenceCheck:
    """Follows one task through its rounds."""

    def __init__(self, job: Job) -> None:
        self._job, self._reference_job = job, Job.from_json(job.against) if job.against else job
        # What the outputs are compared with. It is None if there is nothing, or if the comparison proves impossible.
        self.against = "side A" if job.against else job.declared.check
        self.error: float | None = None  # the largest so far
        self._file: IO[bytes] | None = None
        self._checked_digests: list[str] = []
        self._checks_later_calls = True

    def with_recording(self, request: RunRound) -> RunRound:
        if self.against is None:
            return request
        return replace(request, checked_digests=self._checked_digests, records_later_calls=self._checks_later_calls)

    def new_file(self) -> IO[bytes] | None:
        """Opens the file for the next round's outputs. It has no name, so no crash leaves it behind."""
        try:
            self._file = tempfile.TemporaryFile() if self.against else None  # noqa: SIM115
        except OSError as error:
            raise StorageError(f"cannot make a temporary file: {error}. Point TMPDIR at a writable folder.") from error
        return self._file

    def check(self, report: RoundReport, first_report: RoundReport, start_worker: StartWorker) -> list[Notice]:
        """Raises TaskEnded if an output is wrong or the reference fails. Marks `first_report` as checked, or not."""
        try:
            return list(self._check(report, first_report, start_worker)) if report.outputs else []
        finally:
            if self._file:
                self._file.close()

    def _check(self, report: RoundReport, first_report: RoundReport, start_worker: StartWorker) -> Iterator[Notice]:
        is_first, name = self.error is None, "its reference" if self.against == "reference" else self.against
        found = self._ask(start_worker, report.outputs, slopes=is_first)
        if found.get("own") and self.against != OWN_RUN and "wrong" in self._ask(start_worker, [found["own"]], False):
            found = {
                "unchecked": "it differs from itself between processes. Draw its values from the seeded generators"
            }
        first_report.work.flops = found.get("flops") or first_report.work.flops
        if wrong := found.get("wrong"):
            hint = ". If that is only rounding, as where values cancel, set workload.tolerance"
            raise TaskEnded("wrong", wrong + hint if "allowed" in wrong and "detached" not in wrong else wrong)
        self._checked_digests += report.digests
        first_report.checked = "unchecked" not in found
        if "unchecked" in found:
            self.against = self.error = None
            yield Notice.of("unchecked", "it is unchecked. As for {name}: {why}.", name=name, why=found["unchecked"])
            return
        self.error = max(self.error or 0, found["error"])
        self._checks_later_calls = found["reference_kind"] == "pure" and self._job.task.passes != "train"
        if is_first and found["reference_kind"] == "stateful":
            message = "{name} differs from call to call, so only early calls were checked."
            yield Notice.of("stateful_reference", message, name=name)
        times = found["reference_time_s"] / max(report.round.median_s, 1e-9)
        if is_first and report.unseen_s is None and times > SUSPICIOUS and found["reference_time_s"] > 2e-4:
            yield doubt("it is {times:,.0f} times as fast as {name}, so it may be replayed.", times=times, name=name)

    def _ask(self, start_worker: StartWorker, outputs: list[dict[str, Any]], slopes: bool) -> dict[str, Any]:
        task, is_side = self._job.task, bool(self._job.against)
        request = CheckOutputs(
            self._reference_job,
            outputs=outputs,
            first=self.error is None,
            slopes=slopes,
            is_side=is_side,
            tolerance=task.options.get("tolerance"),
            modes_differ=task.mode != (self._reference_job.task.mode if is_side else "eager"),
        )
        try:
            with start_worker(request, self._file) as worker:
                return worker.receive().answer
        except TaskEnded as ended:
            if is_side:
                return {"unchecked": f"it is {ended.status}"}
            reason = f"its reference: {ended.reason}" if ended.status == "failed" else ended.reason
            raise TaskEnded(ended.status, reason, ended.log) from None
