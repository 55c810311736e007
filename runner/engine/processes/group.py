"""The one driver of workers in a round. It starts a group of them, has them run steps, and collects their reports.

A group may have one worker, which times its round by itself. The workers of a larger group run in step: each sets up
and warms up, and then times only the steps that it is sent. The parent sets the iteration counts, so that the workers
cannot disagree.
"""

from __future__ import annotations

import contextlib
import select
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from runner.core.errors import Stopped
from runner.engine.processes.worker import TaskEnded, Worker
from runner.worker.protocol import Finish, Progress, Reply, RoundReport
from runner.worker.timer import Block, Step

WINDING_UP_S = 60  # how long a worker may take to report, once a long round has been stopped


@dataclass(eq=False)
class Rank:
    """One worker of a group, and what was last heard from it."""

    worker: Worker = field(init=False, repr=False)  # it is not set if the worker could not be started
    ended: TaskEnded | None = None
    report: RoundReport | None = None  # it arrives when the worker has finished
    blocks: list[Block] = field(default_factory=list)  # of its last step, or the last block of its warm-up
    findings: dict[str, Any] = field(default_factory=dict)
    queues: bool = False
    left_s: float | None = None  # of a round of `measure.duration`, once that is under way
    idle_since: float | None = None  # None while the parent is waiting for it


class _GroupBroken(Exception):
    """A rank has ended, and the others cannot go on without it."""


class WorkerGroup(contextlib.ExitStack):
    """Use it as a context manager: its workers end with the block. What became of each is left in `ranks`."""

    def __init__(
        self,
        take_turns: bool = False,
        connected: bool = False,
        watch: Callable[[list[Rank]], None] | None = None,
        say: Callable[[str], None] = lambda message: None,
    ) -> None:
        """Ranks that `take_turns` are suspended while they are idle. Ranks that are `connected` talk to each other.
        In both cases the block is left as soon as one rank has ended; otherwise the rest go on without it.

        `watch` is shown the ranks at least twice a second while the parent waits for any of them.
        """
        super().__init__()
        self.ranks: list[Rank] = []
        self.stopped: Stopped | None = None  # is set if Ctrl-C ended a long round early, and the reports are partial
        self._take_turns, self._connected, self._watch, self._say = take_turns, connected, watch, say
        self.enter_context(contextlib.suppress(_GroupBroken))

    def start(self, workers: Sequence[contextlib.AbstractContextManager[Worker]]) -> None:
        """Returns when each worker has warmed up or ended. A worker that is not in step has then finished."""
        for number, starting in enumerate(workers):
            self.ranks.append(rank := Rank())
            try:
                rank.worker = self.enter_context(starting)
            except TaskEnded as ended:
                rank.ended = ended
            # The first rank warms up alone, because PoCL crashes when several processes compile one kernel at once.
            if self._take_turns or (number == 0 and not self._connected):
                self._wait()
        self._wait()

    def run(self, steps: dict[int, Step]) -> dict[int, list[Block]]:
        """Has the ranks with these numbers run their steps at the same moment. Returns the blocks of those that did."""
        self._order(steps)
        return {number: self.ranks[number].blocks for number in steps if not self.ranks[number].ended}

    def run_on_all(self, step: Step) -> list[Block]:
        """Has every rank run the same step, and returns the first rank's blocks."""
        self._order(dict.fromkeys(range(len(self.ranks)), step))
        return self.ranks[0].blocks

    def finish(self) -> None:
        """Has every rank probe, check and report. Under `measure.duration` they first run their long round."""
        numbers = range(len(self.ranks))
        for together in [[number] for number in numbers] if self._take_turns else [list(numbers)]:
            self._order(dict.fromkeys(together, Finish()))

    def _order(self, orders: dict[int, Step] | dict[int, Finish]) -> None:
        self._require_whole()
        for number, order in orders.items():
            if not (rank := self.ranks[number]).ended and rank.idle_since is not None:
                rank.worker.deadline += time.monotonic() - rank.idle_since  # time spent idle is not held against it
                rank.idle_since = None
                rank.worker.signal(signal.SIGCONT)
                rank.worker.send(order)
        self._wait()
        self._require_whole()

    def _require_whole(self) -> None:
        if (self._take_turns or self._connected) and any(rank.ended for rank in self.ranks):
            raise _GroupBroken

    def _wait(self) -> None:
        """Waits for every busy rank. If Ctrl-C comes during a long round, it has them report what they measured."""
        try:
            self._wait_until_idle()
        except Stopped as stopped:
            if all(rank.left_s is None for rank in self.ranks):
                raise
            self.stopped = stopped
            self._say("keeping what was measured")
            for rank in self._busy():
                rank.worker.deadline = time.monotonic() + WINDING_UP_S
                rank.worker.send(Finish())
            self._wait_until_idle()

    def _wait_until_idle(self) -> None:
        while busy := self._busy():
            may_block = len(busy) == 1 and not self._watch
            for rank in busy:
                self._receive(rank, may_block)
            if busy := self._busy():
                if self._watch:
                    self._watch(self.ranks)
                select.select([rank.worker.channel.socket for rank in busy], [], [], 0.5)

    def _busy(self) -> list[Rank]:
        return [rank for rank in self.ranks if not rank.ended and rank.idle_since is None]

    def _receive(self, rank: Rank, may_block: bool) -> None:
        """Reads the rank's messages until it is idle, or until there are no more for now."""
        try:
            while isinstance(message := rank.worker.receive(None if may_block else time.monotonic()), Progress):
                rank.findings, rank.left_s = message.findings, message.left_s
        except TimeoutError:
            return
        except TaskEnded as ended:
            rank.ended = ended
            return
        if isinstance(message, Reply):
            rank.report = message.answer
        else:
            rank.blocks, rank.findings, rank.queues = message.blocks, message.findings, message.queues
        if self._take_turns:
            rank.worker.signal(signal.SIGSTOP)  # an idle thread pool spins, and would take a core from the others
        rank.idle_since = time.monotonic()
