"""Runs the processes of a stress test together, and adds up what they find."""

from __future__ import annotations

import contextlib
import select
import time
from statistics import median
from typing import Any

from runner.engine.rounds import TaskRounds
from runner.engine.worker_handle import Ended, Worker
from runner.worker.channel import Message
from runner.worker.facts import Facts

PROGRESS_INTERVAL_S = 2.0


def run_stress(schedule: Any, rounds: TaskRounds) -> None:
    """Raises Ended unless every process finishes with no mismatch."""
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(schedule.worker(rounds, "stress", process=number))
            for number in range(rounds.job.processes)
        ]
        stress = _Stress(schedule, rounds, workers)
        stress.run()
    stress.conclude()


class _Stress:
    def __init__(self, schedule: Any, rounds: TaskRounds, workers: list[Worker]) -> None:
        self._observer, self._rounds = schedule.observer, rounds
        self._alive = dict(enumerate(workers))
        self._waiting: set[int] | None = set()  # at the barrier; None once it has opened
        self._replies: list[Message] = []
        self._ends: list[tuple[int, Ended]] = []
        self._trips = len(workers) * rounds.job.task.options["repeat"]
        self._processes: list[dict[str, Any]] = [
            {"process": number, "copies": 0, "mismatches": 0, "first": []} for number in self._alive
        ]

    def run(self) -> None:
        said_at = time.monotonic()
        while self._alive:
            # The first process sets up alone: PoCL, for one, crashes when several compile one kernel at once.
            first_is_busy = self._waiting == set() and 0 in self._alive
            attended = {0: self._alive[0]} if first_is_busy else dict(self._alive)
            select.select([worker.channel.socket for worker in attended.values()], [], [], 0.5)
            for number, worker in attended.items():
                self._drain(number, worker)
            if self._waiting is not None and self._waiting >= self._alive.keys():  # the dead are not waited for
                self._waiting = None
                for worker in self._alive.values():
                    worker.send(kind="go")
            if self._alive and time.monotonic() - said_at > PROGRESS_INTERVAL_S:
                copies, said_at = self._total("copies"), time.monotonic()
                self._observer.working_on(self._rounds.job, copies / self._trips)
                self._observer.say(
                    f"integrity: {copies} of {self._trips} copies, {self._total('mismatches')} mismatches"
                )

    def conclude(self) -> None:
        rounds, copies, mismatches = self._rounds, self._total("copies"), self._total("mismatches")
        facts: Facts = self._replies[0]["facts"] if self._replies else {}
        if copies:
            rounds.counts = {"copies": copies, "mismatches": mismatches}
            rounds.details["processes"] = self._processes
        deaths = [f"process {number}: {ended.reason}" for number, ended in self._ends]
        if mismatches:
            number, first = next((each["process"], each["first"][0]) for each in self._processes if each["first"])
            found = f"{mismatches} of {copies} copies differ; {_describe(number, first)}"
            raise Ended("wrong", "; ".join(filter(None, [found, facts.get("excuse"), *deaths[:1]])), facts=facts)
        for number, ended in self._ends:
            reason = ended.reason if ended.status == "skipped" else f"process {number}: {ended.reason}"
            raise Ended(ended.status, reason, facts=facts or ended.facts)
        taken = [reply["round"] for reply in self._replies]
        samples = {name: [median(each[name]) for each in taken] for name in ("samples_s", "queue_samples_s")}
        rounds.add({"facts": {**facts, "checked": True}, "round": {**taken[0], **samples, "iters": copies}})

    def _drain(self, number: int, worker: Worker) -> None:
        try:
            while (message := worker.receive(until=time.monotonic()))["kind"] != "done":
                if message["kind"] == "ready" and self._waiting is not None:
                    self._waiting.add(number)
                elif message["kind"] == "progress":
                    self._note_progress(number, message)
            self._replies.append(message)
        except TimeoutError:
            return
        except Ended as ended:
            self._ends.append((number, ended))
            if ended.status == "failed":
                self._observer.say(f"integrity: process {number}: {ended.reason}")
        del self._alive[number]

    def _note_progress(self, number: int, message: Message) -> None:
        process = self._processes[number]
        process.update(copies=message["copies"], mismatches=message["mismatches"])
        if message["mismatch"]:
            process["first"].append({"trip": message["copies"] - 1, **message["mismatch"]})
            self._observer.say(f"integrity: mismatch {_describe(number, process['first'][-1])}")

    def _total(self, name: str) -> int:
        return sum(process[name] for process in self._processes)


def _describe(number: int, mismatch: Message) -> str:
    return (
        f"in process {number}, trip {mismatch['trip']}: "
        f"{mismatch['bytes']:,} wrong byte{'s' * (mismatch['bytes'] > 1)} from offset {mismatch['offset']:,}"
    )
