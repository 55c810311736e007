"""Has the outputs of the user's code checked by a process of the reference's own, whenever a round brings new ones."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from statistics import median
from typing import IO

from runner.core.errors import StorageError
from runner.core.task import Job
from runner.engine.processes.worker import TaskEnded
from runner.worker.channel import Message
from runner.worker.facts import Facts
from runner.workloads.user.base import OWN_RUN

SUSPICIOUS = 15  # times as fast as its reference


class ReferenceCheck:
    """Of one task."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.standard = Job.from_json(job.against) if job.against else job
        self.check = "side A" if job.against else job.declared.check  # None once it has proved impossible
        self.error: float | None = None
        self._file: IO[bytes] | None = None
        self._judged: list[str] = []
        self._later_calls = True

    def request(self) -> Message:
        """For a timed worker. The file has no name, so no crash leaves it behind."""
        if self.check is None:
            return {}
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            raise StorageError(f"cannot make a temporary file: {error}. Point TMPDIR at a writable folder.") from error
        return {"file": self._file, "judged": self._judged, "later_calls": self._later_calls}

    def hear(self, reply: Message, facts: Facts, ask: Callable[..., Message]) -> None:
        """`ask` starts a judge. Raises TaskEnded if an output is wrong, or the reference fails."""
        try:
            if reply.get("outputs"):
                self._judge(reply, facts, ask)
                self._judged += reply["digests"]
        finally:
            if self._file:
                self._file.close()

    def _judge(self, reply: Message, facts: Facts, ask: Callable[..., Message]) -> None:
        job, first = self._job, self.error is None

        def verdict(outputs: list[Message]) -> Message:
            compiled = job.task.mode == "compiled"
            try:
                return ask(
                    self.standard,
                    file=self._file,
                    outputs=outputs,
                    first=first,
                    slopes=first and outputs is reply["outputs"],
                    is_side=bool(job.against),
                    tolerance=job.task.options.get("tolerance"),
                    modes_differ=job.task.mode != self.standard.task.mode if job.against else compiled,
                )
            except TaskEnded as ended:
                if job.against:
                    return {"unchecked": f"it is {ended.status}"}
                raise TaskEnded(
                    ended.status,
                    f"its reference: {ended.reason}" if ended.status == "failed" else ended.reason,
                    ended.log,
                ) from None

        found = verdict(reply["outputs"])
        if "wrong" in found and found["own"] and "wrong" in verdict([found["own"]]) and self.check != OWN_RUN:
            found = {
                "unchecked": "it differs from itself between processes. Draw its values from the seeded generators"
            }
        if found.get("flops"):
            facts["flops"] = found["flops"]
        if "wrong" in found:
            hint = ". If that is only rounding, as where values cancel, set workload.tolerance"
            raise TaskEnded(
                "wrong", found["wrong"] + hint * ("allowed" in found["wrong"] and "detached" not in found["wrong"])
            )
        facts["checked"] = "unchecked" not in found
        if "unchecked" in found:
            facts["warnings"].append(f"it is unchecked. As for {_named(self.check)}: {found['unchecked']}.")
            self.check = None
            return
        self.error = max(self.error or 0, found["error"])
        self._later_calls = found["reference_kind"] == "pure" and job.task.passes != "train"
        if first and found["reference_kind"] == "stateful":
            facts["warnings"].append(
                f"{_named(self.check)} differs from call to call, so only early calls were checked."
            )
        times = found["reference_time_s"] / max(median(reply["round"]["samples_s"]), 1e-9)
        if first and "unseen_s" not in facts and times > SUSPICIOUS and found["reference_time_s"] > 2e-4:
            facts["doubts"].append(f"it is {times:,.0f} times as fast as {_named(self.check)}, so it may be replayed")


def _named(check: str | None) -> str:
    return "its reference" if check == "reference" else str(check)
