"""What every way of measuring shares: holding the devices, a round's workers, and storing the result."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from runner.core.errors import Stopped
from runner.core.loading import file_hash
from runner.core.result import Result
from runner.core.task import Job
from runner.engine.bound import BEATEN_PCT
from runner.engine.nodes import Nodes
from runner.engine.observer import Observer
from runner.engine.processes.pool import Pool
from runner.engine.processes.worker import TaskEnded, Worker
from runner.engine.roofline import Rooflines
from runner.engine.rounds import TaskRounds
from runner.host.environment import git_state
from runner.storage.folder import SweepFolder
from runner.worker.channel import Message

WINDING_UP_S = 60
AWAITS_ROOF = "awaits_roof"  # in the details of a result that will be written again


class Schedule:
    def __init__(self, folder: SweepFolder, pool: Pool, observer: Observer, nodes: Nodes | None = None) -> None:
        self.folder, self.pool, self.observer, self.nodes = folder, pool, observer, nodes or Nodes()
        self.restarts = 0  # of the cluster's job that this is
        self._rooflines = Rooflines(pool, observer.say)
        self._commit = (git_state() or {}).get("commit")

    @contextlib.contextmanager
    def alone_with(self, jobs: list[Job]) -> Iterator[list[Result]]:
        """Holds the jobs' devices, with nothing else at work. Importing and logging would disturb another sweep as
        much as measuring, so they are done inside too."""
        results: list[Result] = []
        with self.nodes.holding(jobs, f"sweep {self.folder.name}", self.observer.say):
            self.observer.working_on(jobs[0], 0)
            self.observer.group_begins()
            self.pool.load(jobs)
            self.observer.fall_silent()
            yield results
            self.pool.settle()
            self.observer.group_finished(results)

    @contextlib.contextmanager
    def worker(self, rounds: TaskRounds, mode: str, job: Job | None = None, **request: Any) -> Iterator[Worker]:
        """A worker for the task's next round, or to judge one. `job` is the rank's or the judge's own."""
        request = request if mode == "judge" else {**rounds.request(), **rounds.judging.request(), **request}
        job, began = job or rounds.job, time.monotonic()
        request |= {"copies": self.folder.code.latest(job.files), "directory": str(self.folder.directory(job))}
        if job.trouble or job.skip:
            raise TaskEnded("failed" if job.trouble else "skipped", job.trouble or job.skip or "")
        with self.pool.start(job, mode, **request) as worker:
            try:
                yield worker
            finally:
                rounds.spent_s += time.monotonic() - began
                self.folder.append_log(rounds.job.key, log := worker.log())
                rounds.printed_bytes = max(rounds.printed_bytes, len(log))

    def add(self, rounds: TaskRounds, reply: Message) -> None:
        """For a round whose worker has gone. Raises TaskEnded if its outputs are wrong."""

        def ask(job: Job, **request: object) -> Message:
            with self.worker(rounds, "judge", job, **request) as judge:
                return judge.receive()

        if trace := reply["facts"].pop("trace", None):
            self.folder.save_trace(rounds.job.key, trace)
        rounds.add(reply)
        rounds.judging.hear(reply, rounds.facts, ask)

    def end(self, rounds: TaskRounds, ended: TaskEnded) -> None:
        rounds.end(ended)
        cause = f"{ended.reason}\n" if ended.status == "failed" else ""
        self.folder.append_log(rounds.job.key, ended.log + cause.encode(errors="replace"))

    def store(self, rounds: TaskRounds) -> Result:
        job, facts = rounds.job, rounds.facts
        wants_roof = job.roofline and rounds.ended is None and not job.declared.processes
        if wants_roof and not facts["over_link"] and (facts["flops"] or facts["bytes"]):
            if not self._rooflines.knows(job):  # the roof may take seconds, and a kill may come first
                early = self._result(rounds)
                self.folder.save(replace(early, details=early.details | {AWAITS_ROOF: True}))
            rounds.roof = self._rooflines.roof(job, facts, reached=rounds.result("").metrics.get("gflops"))
        result = self._result(rounds)
        if result.metrics.get("roofline_pct", 0) > BEATEN_PCT and not job.files:  # a user's flops prove nothing
            rounds.roof = self._rooflines.roof(job, facts, doubt=True)
            result = self._result(rounds)
        if self.nodes.number == 0:
            result = self.folder.save(result)
        if rounds.ended and result.status == "ok":
            self.observer.say(f"an earlier result is kept, since this attempt failed: {rounds.ended.reason}")
        self.observer.finished(job, result)
        return result

    def _result(self, rounds: TaskRounds) -> Result:
        files = {file: file_hash(copy) for file, copy in self.folder.code.latest(rounds.job.files).items()}
        commit = (rounds.job.revision or {}).get("commit", self._commit)
        rounds.details |= {"restarts": self.restarts} if self.restarts else {}
        return replace(rounds.result(self.folder.name), commit=commit, files=files | rounds.imported)

    def round(self, rounds: TaskRounds, shares: bool = False) -> None:
        self.observer.working_on(rounds.job, rounds.progress)
        try:
            self.add(rounds, self._reply(rounds, shares))
        except TaskEnded as ended:
            self.end(rounds, ended)

    def _reply(self, rounds: TaskRounds, shares: bool) -> Message:
        with self.worker(rounds, "round", shares=shares) as worker:
            try:
                return self._heard(rounds, worker)
            except Stopped:
                self._keep_so_far(rounds, worker)
                raise
            except TaskEnded as ended:
                # An earlier task may have damaged or filled the process. A wrong output may be the hardware's.
                if (
                    not worker.is_reused
                    or worker.stays
                    or ended.status == "wrong"
                    or time.monotonic() >= worker.deadline
                ):
                    raise
        return self._reply(rounds, shares=False)

    def _heard(self, rounds: TaskRounds, worker: Worker) -> Message:
        while (reply := worker.receive())["kind"] == "progress":
            self.observer.enduring(rounds.job, reply["left_s"])
            rounds.is_enduring = True
        return reply

    def _keep_so_far(self, rounds: TaskRounds, worker: Worker) -> None:
        if rounds.is_enduring:
            self.observer.say("keeping what was measured")
            worker.deadline = time.monotonic() + WINDING_UP_S
            worker.send(kind="stop")
            try:
                self.add(rounds, self._heard(rounds, worker))
            except TaskEnded as ended:
                self.keep_stopped(rounds, ended)
            else:
                self.keep_stopped(rounds, None)

    def keep_stopped(self, rounds: TaskRounds, ended: TaskEnded | None) -> None:
        """Of a long round that was told to stop, and has."""
        if ended and ended.status != "wrong":
            return self.observer.say(f"it could not be kept: {ended.reason}")
        if ended:
            self.end(rounds, ended)
        result, earlier_s = self._result(rounds), self.folder.result(rounds.job).details.get("stopped_after_s", 0)
        if result.is_unfinished and result.details["stopped_after_s"] < earlier_s:
            return self.observer.say("an earlier attempt got further, and is kept instead")
        self.folder.save(result)
        self.observer.finished(rounds.job, result)
