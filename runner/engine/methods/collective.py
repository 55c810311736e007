"""One round of a collective: this node's ranks in step, and who is to blame if it fails.

Every rank reports the slowest rank's times. So each node's parent sees the same blocks, and orders the same counts.
"""

from __future__ import annotations

import contextlib
import signal
import socket
import time
from dataclasses import replace
from typing import Any

from runner.core.task import device_name, field_values
from runner.engine.processes.in_step import Rank, in_step, tell
from runner.engine.processes.worker import TaskEnded, Worker
from runner.engine.rounds import TaskRounds
from runner.engine.schedule import Schedule
from runner.worker import sampling
from runner.worker.channel import Message
from runner.worker.timer import Block

GRACE_S = 3.0  # for the other ranks to say what they saw, once one has ended
NCCL_GRACE_S = 90.0  # its watchdogs take their own time over that
OWN_FAULT, SILENT, BYSTANDER = range(3)  # the first to be found is blamed
NAMED = 4


class _Broken(Exception):
    pass


class CollectiveRound:
    def __init__(self, schedule: Schedule, rounds: TaskRounds) -> None:
        self._schedule, self._nodes, self._rounds, self._job = schedule, schedule.nodes, rounds, rounds.job
        self._here, self._number = rounds.job.declared.processes, len(rounds.taken)
        self._is_nccl = rounds.job.task.device_kind == "cuda"
        self._ranks: list[Rank] = []
        self._looked_at = self._began = time.monotonic()
        self._ends_at: float | None = None
        self.wait_each = rounds.job.task.sync == "each"

    def run(self) -> None:
        """Raises TaskEnded unless every rank of every node finishes with the right output."""
        nodes, spent_s, reply = self._nodes, self._rounds.spent_s, None
        with contextlib.ExitStack() as stack:
            # The parent opens it, so that no rank calls too early and no other program takes the port.
            address = "127.0.0.1" if len(nodes.names) == 1 else ""
            listener = None if nodes.number else stack.enter_context(socket.create_server((address, 0), backlog=4096))
            place = {"host": address or socket.gethostname(), "port": listener and listener.getsockname()[1]}
            rendezvous = self._gathered("meet", **place)[0]
            self._ranks = stack.enter_context(
                in_step(self._here, lambda number: self._start(number, rendezvous, listener), rendezvous=self._watch)
            )
            with contextlib.suppress(_Broken):
                reply = self._measure()
        own = [_report(rank, self._is_nccl) for rank in self._ranks]
        notes = self._gathered("end", spent_s=time.monotonic() - self._began, ranks=own)
        reports = [each for note in notes for each in note["ranks"]]
        if ends := {number: each for number, each in enumerate(reports) if "status" in each}:
            raise self._blame(ends)
        assert reply
        for name in ("warnings", "faults"):
            reply[name] = [f"{self._name([n])}: {text}" for n, each in enumerate(reports) for text in each[name]]
        self._rounds.add(reply)
        self._rounds.spent_s = spent_s + notes[0]["spent_s"]  # one node's, so that all of them stop together
        self._rounds.details |= {"hosts": nodes.names} if len(nodes.names) > 1 else {}

    def block(self, iters: int) -> Block:
        self._tell(kind="step", counts=[iters])
        return self._ranks[0].blocks[-1]

    def _measure(self) -> Message:
        measure, last, warm = self._job.measure, self._ranks[0].guide, []
        if measure.warmup is None and last:
            warm = sampling.warm_up(self, measure.time, last, resident=lambda: 0)
            last = (warm := warm + sampling.RunIn().after(self, measure.time, warm))[-1]
        if measure.iters is not None:
            blocks = sampling.take_exactly(self, measure.iters)
        else:
            blocks, early = sampling.take_for(self, measure.time, [], last, bool(warm), resident=lambda: 0)
            warm += early
        self._tell(kind="finish")
        reply = self._ranks[0].reply
        # The load, memory and threads of one process say nothing of a task that has several.
        readings = {"reference_s": reply["round"]["readings"]["reference_s"]}
        taken = sampling.as_round(blocks, measure.warmup or sum(each.iters for each in warm), readings)
        return {
            "facts": reply["facts"] | {"threads_used": None, "peak_memory_bytes": None},
            "round": field_values(taken),
        }

    def _start(self, number: int, place: Message, listener: Any) -> contextlib.AbstractContextManager[Worker]:
        task, rank = self._job.task, self._nodes.number * self._here + number
        if task.device_kind != "cpu":
            task = replace(task, device=device_name(task.device_kind, task.device_index + number))
        # Those that wait give up well before the round does, which leaves the one that hangs as the only silent one.
        rendezvous = {**place, "size": self._here * task.nodes, "timeout_s": self._job.timeout / 2}
        request = {"rank": rank, "rendezvous": rendezvous, "warm_calls": 1, "file": None if rank else listener}
        return self._schedule.worker(self._rounds, "steps", replace(self._job, task=task), **request)

    def _tell(self, **order: Any) -> None:
        if not any(rank.ended for rank in self._ranks):
            tell(self._ranks, self._watch, **order)
        if any(rank.ended for rank in self._ranks):
            self._nodes.post("trouble")
            raise _Broken

    def _watch(self, ranks: list[Rank]) -> None:
        now, has_trouble = time.monotonic(), any(rank.ended for rank in ranks)
        if now - self._looked_at > 0.4:
            self._looked_at, has_trouble = now, has_trouble or bool(self._nodes.posted("trouble"))
        if has_trouble and self._ends_at is None:
            is_known = any(_report(rank, self._is_nccl).get("guilt") == OWN_FAULT for rank in ranks)
            self._ends_at = now + (NCCL_GRACE_S if self._is_nccl and not is_known else GRACE_S)
        for rank in ranks:
            if self._ends_at and not rank.ended:
                rank.worker.deadline = min(rank.worker.deadline, self._ends_at)

    def _gathered(self, topic: str, **note: Any) -> list[Message]:
        left_s = max(self._began + self._job.timeout - time.monotonic(), 0) + GRACE_S
        notes = self._nodes.gather(f"{topic}-{self._number}", left_s, **note)
        if lost := [rank for rank in range(len(notes) * self._here) if notes[rank // self._here] is None]:
            raise TaskEnded("failed", f"{self._name(lost)}: no word came from there. The node may be down or cut off")
        return [each for each in notes if each is not None]

    def _blame(self, ends: dict[int, Message]) -> TaskEnded:
        guilt = min(each["guilt"] for each in ends.values())
        first = min(
            (each for each in ends.values() if each["guilt"] == guilt), key=lambda each: each["status"] != "wrong"
        )
        ranks = [number for number, each in ends.items() if (each["guilt"], each["status"]) == (guilt, first["status"])]
        reason = first["reason"]
        if guilt == SILENT:
            reason = (
                f"it hung, and gave no answer within timeout={self._job.timeout:g} (if it is only slow, raise that)"
            )
        elif guilt == BYSTANDER:
            reason = f"the ranks could not reach each other in time: {reason}"
        own: Any = next((rank.ended for rank in self._ranks if rank.ended), None)
        facts = (own and own.facts) or self._ranks[0].reply.get("facts")
        reason = reason if first["status"] == "skipped" else f"{self._name(ranks)}: {reason}"
        return TaskEnded(first["status"], reason, own.log if own else b"", facts)

    def _name(self, ranks: list[int]) -> str:
        named = [f"rank {rank} on {self._nodes.names[rank // self._here]}" for rank in ranks[:NAMED]]
        return ", ".join(named) + f" and {len(ranks) - NAMED} more" * (len(ranks) > NAMED)


def _report(rank: Rank, is_nccl: bool) -> Message:
    if (ended := rank.ended) is None:
        return {name: rank.reply.get(name, []) for name in ("warnings", "faults")}
    worker = getattr(rank, "worker", None)
    # NCCL's watchdog aborts a process that has waited too long for another.
    stood_by = ended.facts.get("is_bystander") or (worker and worker.code == -signal.SIGABRT and is_nccl)
    guilt = SILENT if worker and worker.is_silent else BYSTANDER if stood_by else OWN_FAULT
    return {"status": ended.status, "reason": ended.reason, "guilt": guilt}
