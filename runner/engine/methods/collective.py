"""Measures one round of a collective: it runs this node's ranks in step, and names the rank at fault if it fails.

Every rank reports the slowest rank's times. So the parents on all nodes see the same blocks, and order the same steps.
"""

from __future__ import annotations

import contextlib
import signal
import socket
import time
from dataclasses import dataclass, replace
from typing import Any

from runner.backends.group import Rendezvous
from runner.core.notice import Notice
from runner.core.result import Status
from runner.core.task import device_name
from runner.engine.processes.group import Rank, WorkerGroup
from runner.engine.processes.worker import TaskEnded, Worker
from runner.engine.rounds import TaskRounds
from runner.engine.schedule import Schedule
from runner.worker import plans
from runner.worker.protocol import Hints
from runner.worker.sampling import Plan, as_round, sample, total_iters
from runner.worker.timer import Block

GRACE_S = 3.0  # once one rank has ended, the others have this long to say what they saw
NCCL_GRACE_S = 90.0  # NCCL's watchdogs take this long to notice
# Why a rank failed, the most telling first: by an error of its own, by not answering, or because another rank had.
OWN_ERROR, NO_ANSWER, LOST_PEER = range(3)
RANKS_NAMED = 4


@dataclass(frozen=True)
class Failure:
    """What became of a rank that did not finish. The nodes tell each other this."""

    cause: int
    status: Status
    reason: str


class CollectiveRound:
    def __init__(self, schedule: Schedule, rounds: TaskRounds) -> None:
        self._schedule, self._nodes, self._rounds, self._job = schedule, schedule.nodes, rounds, rounds.job
        self._ranks_per_node, self._is_nccl = rounds.job.declared.processes, rounds.job.task.device_kind == "cuda"
        self._group = WorkerGroup(connected=True, watch=self._watch)
        self._looked_at = self._began = time.monotonic()
        self._gives_up_at: float | None = None

    def run(self) -> None:
        """Raises TaskEnded unless every rank of every node finishes with the right output."""
        nodes, group, spent_before_s = self._nodes, self._group, self._rounds.spent_s
        with group:
            # The parent opens the port, so that no rank connects too early and no other program takes it.
            address = "127.0.0.1" if len(nodes.names) == 1 else ""
            listener = None if nodes.number else group.enter_context(socket.create_server((address, 0), backlog=4096))
            place = (address or socket.gethostname(), listener and listener.getsockname()[1])
            host, port = self._exchange("meet", place)[0]
            # Ranks that wait give up well before the round does, so a rank that hangs is the only one not to answer.
            rendezvous = Rendezvous(host, port, self._ranks_per_node * self._job.task.nodes, self._job.timeout / 2)
            group.start([self._worker(number, rendezvous, listener) for number in range(self._ranks_per_node)])
            blocks, warm_up_iters = self._sample()
            group.finish()
        if any(rank.ended for rank in group.ranks):
            nodes.post("trouble")
        outcomes = [(self._failure(rank), rank.report.notices if rank.report else []) for rank in group.ranks]
        notes = self._exchange("end", (time.monotonic() - self._began, outcomes))
        outcomes = [outcome for _, of_node in notes for outcome in of_node]
        if failures := {rank: failure for rank, (failure, _) in enumerate(outcomes) if failure}:
            raise self._blame(failures)
        report = group.ranks[0].report
        assert report
        report.round = as_round(blocks, warm_up_iters, report.round.readings)
        report.notices = [self._about(rank, notice) for rank, (_, notices) in enumerate(outcomes) for notice in notices]
        self._rounds.add(report)
        self._rounds.spent_s = spent_before_s + notes[0][0]  # all nodes use the first one's, so that they stop together
        self._rounds.details |= {"hosts": nodes.names} if len(nodes.names) > 1 else {}

    def _sample(self) -> tuple[list[Block], int]:
        """Returns the timed blocks, and the iterations of the warm-up."""
        measure, run, wait_each = self._job.measure, self._group.run_on_all, self._job.task.sync == "each"
        warm_up, adapts = self._group.ranks[0].blocks, measure.warmup is None and bool(self._group.ranks[0].blocks)
        if adapts:  # the parent's own memory says nothing about the ranks', so the plans are told that it is constant
            warm_up = sample(plans.WarmUp(warm_up[-1:], measure.time, resident_bytes=lambda: 0), run)
            warm_up = sample(plans.ThreadWarmUp(warm_up, measure.time), run)
        if measure.iters is not None:
            plan: Plan = plans.FixedIterations([], measure.iters, wait_each)
        else:
            last, quota = warm_up[-1] if warm_up else None, plans.Quota.of(self._job)
            plan = plans.FixedTime(
                [], measure.time, last, adapts, wait_each=wait_each, resident_bytes=lambda: 0, quota=quota
            )
        return sample(plan, run), measure.warmup or total_iters([*warm_up, *plan.discarded])

    def _worker(self, number: int, rendezvous: Rendezvous, listener: Any) -> contextlib.AbstractContextManager[Worker]:
        task, rank = self._job.task, self._nodes.number * self._ranks_per_node + number
        if task.device_kind != "cpu":
            task = replace(task, device=device_name(task.device_kind, task.device_index + number))
        request = {"job": replace(self._job, task=task), "rank": rank, "rendezvous": rendezvous, "in_step": True}
        file = listener if rank == 0 else None
        return self._schedule.worker(self._rounds, False, file, hints=Hints(warm_up_calls=1), **request)

    def _watch(self, ranks: list[Rank]) -> None:
        """Once a rank on any node has ended, it shortens the deadlines of the ranks that are left."""
        now, has_trouble = time.monotonic(), any(rank.ended for rank in ranks)
        if now - self._looked_at > 0.4:
            self._looked_at, has_trouble = now, has_trouble or bool(self._nodes.posted("trouble"))
        if has_trouble and self._gives_up_at is None:
            is_explained = any(failure and failure.cause == OWN_ERROR for failure in map(self._failure, ranks))
            self._gives_up_at = now + (NCCL_GRACE_S if self._is_nccl and not is_explained else GRACE_S)
        for rank in ranks:
            if self._gives_up_at and not rank.ended:
                rank.worker.deadline = min(rank.worker.deadline, self._gives_up_at)

    def _exchange(self, topic: str, note: Any) -> list[Any]:
        """Gives the other nodes a note, and returns every node's."""
        left_s = max(self._began + self._job.timeout - time.monotonic(), 0) + GRACE_S
        notes = self._nodes.gather(f"{topic}-{len(self._rounds.taken)}", left_s, note)
        ranks = range(len(notes) * self._ranks_per_node)
        if lost := [rank for rank in ranks if notes[rank // self._ranks_per_node] is None]:
            raise TaskEnded("failed", f"{self._names(lost)}: no word came from there. The node may be down or cut off")
        return notes

    def _failure(self, rank: Rank) -> Failure | None:
        if rank.ended is None:
            return None
        worker = getattr(rank, "worker", None)
        # NCCL's watchdog aborts a process that has waited too long for another.
        lost_peer = rank.ended.report.lost_peer or (self._is_nccl and worker and worker.exit_code == -signal.SIGABRT)
        cause = NO_ANSWER if worker and worker.timed_out else LOST_PEER if lost_peer else OWN_ERROR
        return Failure(cause, rank.ended.status, rank.ended.reason)

    def _blame(self, failures: dict[int, Failure]) -> TaskEnded:
        """Names the ranks whose failure is the most telling."""
        worst = min(failures.values(), key=lambda failure: (failure.cause, failure.status != "wrong"))
        ranks = [rank for rank, other in failures.items() if (other.cause, other.status) == (worst.cause, worst.status)]
        reason = {
            OWN_ERROR: worst.reason,
            NO_ANSWER: f"it hung: no answer came within timeout={self._job.timeout:g} (if it is only slow, raise that)",
            LOST_PEER: f"the ranks could not reach each other in time: {worst.reason}",
        }[worst.cause]
        reason = reason if worst.status == "skipped" else f"{self._names(ranks)}: {reason}"
        if ended := next((rank.ended for rank in self._group.ranks if rank.ended), None):
            report = ended.report if ended.report.environment else self._group.ranks[0].report
            return TaskEnded(worst.status, reason, ended.log, report)
        return TaskEnded(worst.status, reason, report=self._group.ranks[0].report)

    def _about(self, rank: int, notice: Notice) -> Notice:
        texts = notice.texts | {"rank": self._names([rank])}
        return replace(notice, message=f"{{rank}}: {notice.message}", texts=texts)

    def _names(self, ranks: list[int]) -> str:
        named = [f"rank {rank} on {self._nodes.names[rank // self._ranks_per_node]}" for rank in ranks[:RANKS_NAMED]]
        return ", ".join(named) + (f" and {len(ranks) - RANKS_NAMED} more" if len(ranks) > RANKS_NAMED else "")
