"""Measures jobs in groups of neighbours, whose rounds take turns so that drift falls on all of them alike."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from runner.core.environment import git_state
from runner.core.errors import Stopped
from runner.core.loading import file_hash
from runner.core.result import Result
from runner.core.task import Job
from runner.engine import locks
from runner.engine.bound import BEATEN_PCT
from runner.engine.lockstep import in_step
from runner.engine.observer import Observer
from runner.engine.pool import Pool, sharing_key, template_key
from runner.engine.roofline import Rooflines
from runner.engine.rounds import TaskRounds
from runner.engine.stress import run_stress
from runner.engine.worker_handle import Ended, Worker
from runner.storage.folder import SweepFolder
from runner.worker.channel import Message

GROUP_TASKS = 8  # few enough that results keep arriving, and that another sweep soon gets its turn
SHARING_TASKS = 16  # if they all share their workers, each of which has to open the device
GROUP_TEMPLATES = 4
WINDING_UP_S = 60


class Schedule:
    def __init__(self, folder: SweepFolder, pool: Pool, observer: Observer) -> None:
        self.folder, self.pool, self.observer = folder, pool, observer
        self._rooflines = Rooflines(pool, observer.say)
        self._commit = (git_state() or {}).get("commit")

    def run(self, jobs: list[Job]) -> None:
        for group in groups(jobs):
            with self.alone_with(group) as results:
                keys = [sharing_key(job) or job.key for job in group]  # those that can share a worker go together
                unfinished = [
                    TaskRounds(job)
                    for key in dict.fromkeys(keys)
                    for job, own in zip(group, keys, strict=True)
                    if own == key
                ]
                while unfinished:
                    for rounds in list(unfinished):
                        self.round(rounds, shares=True)
                        if rounds.finished:
                            results.append(self.store(rounds))
                            unfinished.remove(rounds)

    @contextlib.contextmanager
    def alone_with(self, jobs: list[Job]) -> Iterator[list[Result]]:
        """Holds the jobs' devices, with nothing else at work. Importing and logging would disturb another sweep as
        much as measuring, so they are done inside too."""
        results: list[Result] = []
        with locks.holding(jobs, f"sweep {self.folder.name}", self.observer.say):
            self.observer.working_on(jobs[0], 0)
            self.observer.group_begins()
            self.pool.load(jobs)
            self.observer.fall_silent()
            yield results
            self.pool.settle()
            self.observer.group_finished(results)

    @contextlib.contextmanager
    def worker(self, rounds: TaskRounds, mode: str, job: Job | None = None, **request: Any) -> Iterator[Worker]:
        """A worker for the task's next round, or with `job` to judge one."""
        request = request if job else {**rounds.request(), **rounds.judging.request(), **request}
        job, began = job or rounds.job, time.monotonic()
        request |= {"copies": self.folder.code.latest(job.files), "directory": str(self.folder.directory(job))}
        if job.trouble or job.skip:
            raise Ended("failed" if job.trouble else "skipped", job.trouble or job.skip or "")
        with self.pool.start(job, mode, **request) as worker:
            try:
                yield worker
            finally:
                rounds.spent_s += time.monotonic() - began
                self.folder.append_log(rounds.job.key, log := worker.log())
                rounds.printed_bytes = max(rounds.printed_bytes, len(log))

    def add(self, rounds: TaskRounds, reply: Message) -> None:
        """For a round whose worker has gone. Raises Ended if its outputs are wrong."""

        def ask(job: Job, **request: object) -> Message:
            with self.worker(rounds, "judge", job, **request) as judge:
                return judge.receive()

        if trace := reply["facts"].pop("trace", None):
            self.folder.save_trace(rounds.job.key, trace)
        rounds.add(reply)
        rounds.judging.hear(reply, rounds.facts, ask)

    def end(self, rounds: TaskRounds, ended: Ended) -> None:
        rounds.end(ended)
        cause = f"{ended.reason}\n" if ended.status == "failed" else ""
        self.folder.append_log(rounds.job.key, ended.log + cause.encode(errors="replace"))

    def store(self, rounds: TaskRounds) -> Result:
        job, facts = rounds.job, rounds.facts
        wants_roof = job.roofline and rounds.ended is None and not job.declared.processes
        if wants_roof and not facts["over_link"] and (facts["flops"] or facts["bytes"]):
            if not self._rooflines.knows(job):  # the roof may take seconds, and a kill may come first
                self.folder.save(self._result(rounds))
            rounds.roof = self._rooflines.roof(job, facts, reached=rounds.result("").metrics.get("gflops"))
        result = self._result(rounds)
        if result.metrics.get("roofline_pct", 0) > BEATEN_PCT and not job.files:  # a user's flops prove nothing
            rounds.roof = self._rooflines.roof(job, facts, doubt=True)
            result = self._result(rounds)
        self.folder.save(result)
        self.observer.finished(job, result)
        return result

    def _result(self, rounds: TaskRounds) -> Result:
        files = {file: file_hash(copy) for file, copy in self.folder.code.latest(rounds.job.files).items()}
        commit = (rounds.job.revision or {}).get("commit", self._commit)
        return replace(rounds.result(self.folder.name), commit=commit, files=files | rounds.imported)

    def round(self, rounds: TaskRounds, shares: bool = False) -> None:
        self.observer.working_on(rounds.job, rounds.progress)
        try:
            if rounds.job.declared.processes:
                with in_step(rounds.job.declared.processes, partial(self._rank, rounds)) as ranks:
                    run_stress(ranks, rounds, self.observer)
            else:
                self.add(rounds, self._reply(rounds, shares))
        except Ended as ended:
            self.end(rounds, ended)

    def _rank(self, rounds: TaskRounds, rank: int) -> contextlib.AbstractContextManager[Worker]:
        return self.worker(rounds, "steps", rank=rank, company=rounds.job.declared.processes)

    def _reply(self, rounds: TaskRounds, shares: bool) -> Message:
        with self.worker(rounds, "round", shares=shares) as worker:
            try:
                return self._heard(rounds, worker)
            except Stopped:
                self._keep_so_far(rounds, worker)
                raise
            except Ended as ended:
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
            except Ended as ended:
                if ended.status != "wrong":
                    self.observer.say(f"it could not be kept: {ended.reason}")
                    return
                self.end(rounds, ended)
            result, earlier_s = self._result(rounds), self.folder.result(rounds.job).details.get("stopped_after_s", 0)
            if result.is_unfinished and result.details["stopped_after_s"] < earlier_s:
                self.observer.say("an earlier attempt got further, and is kept instead")
                return
            self.folder.save(result)
            self.observer.finished(rounds.job, result)


def groups(jobs: list[Job]) -> Iterator[list[Job]]:
    """Runs of neighbours. One ends early rather than part a point's frameworks, which are what people compare."""
    group: list[Job] = []
    for job in jobs:
        templates = {template_key(each) for each in (*group, job)}
        most = SHARING_TASKS if all(map(sharing_key, (*group, job))) else GROUP_TASKS
        if len(group) >= most or len(templates) > GROUP_TEMPLATES:
            same = [(each.task.workload, each.task.size) == (job.task.workload, job.task.size) for each in group]
            cut = len(group) - same[::-1].index(False) if False in same else len(group)
            yield group[:cut]
            group = group[cut:]
        group.append(job)
    if group:
        yield group
