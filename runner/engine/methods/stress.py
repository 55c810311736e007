"""Measures a stress test, such as `workload=integrity`: its processes run together, and their findings are added up."""

from __future__ import annotations

import math
import time
from statistics import median
from typing import Any

from runner.core.percentiles import added
from runner.core.result import Round
from runner.core.units import counted
from runner.engine.processes.group import WorkerGroup
from runner.engine.processes.worker import TaskEnded
from runner.engine.rounds import TaskRounds
from runner.engine.schedule import Schedule
from runner.worker.sampling import Plan, sample
from runner.worker.timer import Block, Step

STEP_S = 0.5  # the parent hears from the processes about this often
PROGRESS_INTERVAL_S = 2.0
MAX_BLOCKS = 1000  # a long run must not make a huge result


class StressTest(Plan):
    """The plan is to make every trip (a trip is one iteration), for as long as any process is alive."""

    def __init__(self, schedule: Schedule, rounds: TaskRounds) -> None:
        self._schedule, self._rounds, self._job, self._group = schedule, rounds, rounds.job, WorkerGroup()
        self._processes: list[dict[str, Any]] = [
            {"process": number, "copies": 0, "mismatches": 0, "first": []}
            for number in range(rounds.job.declared.processes)
        ]
        self._excuse: str | None = None  # why mismatches are to be expected
        self._said_dead: set[int] = set()
        self._trips, self._trips_made, self._blocks_per_step = rounds.job.declared.iterations, 0, 1
        self.blocks, self._said_at = [], time.monotonic()

    def run(self) -> None:
        """Raises TaskEnded unless every process finishes with no mismatch."""
        count, start = len(self._processes), self._schedule.worker
        with self._group as group:
            group.start([start(self._rounds, in_step=True, rank=n, processes_on_device=count) for n in range(count)])
            self._said_dead = {number for number, rank in enumerate(group.ranks) if rank.ended}
            sample(self, group.run_on_all)
            group.finish()
        if self._total("copies"):
            self._rounds.counts = {name: self._total(name) for name in ("copies", "mismatches")}
            self._rounds.details["processes"] = self._processes
        self._raise_any_failure()
        reports = [rank.report for rank in group.ranks if rank.report]
        samples_s = [report.round.median_s for report in reports]  # each process gives one sample
        queue_samples_s = [median(report.round.queue_samples_s) for report in reports]
        merged = reports[0]
        calls_s = added(report.round.calls_s for report in reports)
        iters, readings = self._total("copies"), merged.round.readings
        merged.round = Round(samples_s, queue_samples_s, iters=iters, readings=readings, calls_s=calls_s)
        merged.checked, merged.notices = True, [notice for report in reports for notice in report.notices]
        self._rounds.add(merged)

    def is_done(self) -> bool:
        return self._trips_made >= self._trips or all(rank.ended for rank in self._group.ranks)

    def next_step(self) -> Step:
        size = math.ceil(self._trips / MAX_BLOCKS)
        starts = range(self._trips_made, self._trips, size)[: self._blocks_per_step]
        counts = [min(size, self._trips - start) for start in starts]
        self._step_began, self._trips_made = time.monotonic(), self._trips_made + sum(counts)
        return Step(counts)

    def add(self, blocks: list[Block]) -> None:
        """Sizes the next step, and tells the user what this one has found."""
        growth = min(10, STEP_S / (time.monotonic() - self._step_began))
        self._blocks_per_step = max(1, int(self._blocks_per_step * growth))
        name, observer = self._job.task.workload, self._schedule.observer
        for number, (rank, process) in enumerate(zip(self._group.ranks, self._processes, strict=True)):
            self._excuse = rank.findings.pop("excuse", self._excuse)
            for mismatch in rank.findings.get("first", [])[len(process["first"]) :]:
                observer.say(f"{name}: mismatch {_describe(process, mismatch)}")
            process.update(rank.findings)
            if rank.ended and number not in self._said_dead:
                self._said_dead.add(number)
                observer.say(f"{name}: process {number}: {rank.ended.reason}")
        if self._trips_made < self._trips and time.monotonic() - self._said_at > PROGRESS_INTERVAL_S:
            self._said_at, wanted = time.monotonic(), self._trips * len(self._processes)
            observer.working_on(self._job, self._trips_made / self._trips)
            observer.say(f"{name}: {self._total('copies')} of {wanted} copies, {self._total('mismatches')} mismatches")

    def _raise_any_failure(self) -> None:
        ranks = self._group.ranks
        report = next((rank.report for rank in ranks if rank.report), None)
        number, ended = next(((n, rank.ended) for n, rank in enumerate(ranks) if rank.ended), (0, None))
        death = f"process {number}: {ended.reason}" if ended else ""
        if process := next((process for process in self._processes if process["first"]), None):
            summary = f"{self._total('mismatches')} of {self._total('copies')} copies differ"
            parts = [summary, _describe(process, process["first"][0]), self._excuse, death]
            raise TaskEnded("wrong", "; ".join(filter(None, parts)), report=report)
        if ended:
            reason = ended.reason if ended.status == "skipped" else death
            raise TaskEnded(ended.status, reason, ended.log, report or ended.report)

    def _total(self, name: str) -> int:
        return sum(process[name] for process in self._processes)


def _describe(process: dict[str, Any], mismatch: dict[str, int]) -> str:
    where = f"in process {process['process']}, trip {mismatch['trip']}"
    return f"{where}: {counted(mismatch['bytes'], 'wrong byte')} from offset {mismatch['offset']:,}"
