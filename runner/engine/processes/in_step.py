"""Runs several workers in step. Each sets up, warms up, and then times only the blocks that the parent orders."""

from __future__ import annotations

import contextlib
import select
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any

from runner.engine.processes.worker import TaskEnded, Worker
from runner.worker.channel import Message
from runner.worker.timer import Block


class Rank:
    """One of the workers. Once it has `ended` it is passed over, so that the others can go on."""

    def __init__(self, take_turns: bool) -> None:
        self.worker: Worker
        self.ended: TaskEnded | None = None
        self.reply: Message = {}
        self.findings: Message = {}  # its operation's, as last heard
        self.left_s: float | None = None  # of its long round, as last heard
        self.steps = 0
        self.queues = False  # its calls return before the work is done
        self.blocks: list[Block] = []  # of those steps
        self.guide: Block | None = None  # a recent block, to size the next by
        self._take_turns, self._idle_since = take_turns, 0.0

    @property
    def iters(self) -> int:
        return sum(block.iters for block in self.blocks)

    def order(self, **order: Any) -> None:
        self.worker.deadline += time.monotonic() - self._idle_since
        self.worker.signal(signal.SIGCONT)
        self.worker.send(**order)

    def has_answered(self, wait: bool) -> bool:
        try:
            while (reply := self.worker.receive(None if wait else time.monotonic()))["kind"] in ("found", "progress"):
                self.findings, self.left_s = reply.get("findings", self.findings), reply.get("left_s")
        except TimeoutError:
            return False
        except TaskEnded as ended:
            self.ended = ended
            return True
        self.reply, self.findings = reply, reply.get("findings", self.findings)
        self.queues = reply.get("queues", self.queues)
        if self._take_turns:
            self.worker.signal(signal.SIGSTOP)  # an idle thread pool spins, and would take a core from the rival
        self._idle_since = time.monotonic()
        if blocks := [Block(**each) for each in self.reply.get("blocks", [])]:
            self.guide = sorted(blocks, key=lambda block: block.each_s)[len(blocks) // 2]
        if self.reply["kind"] == "taken":
            self.steps, self.blocks = self.steps + 1, self.blocks + blocks
        return True


Watch = Callable[[list[Rank]], None]  # is shown all the ranks, at least twice a second while any is awaited


@contextlib.contextmanager
def in_step(
    count: int,
    start: Callable[[int], contextlib.AbstractContextManager[Worker]],
    take_turns: bool = False,
    rendezvous: Watch | None = None,
) -> Iterator[list[Rank]]:
    """The ranks, once each is ready or has ended. Those that take turns are suspended while they are idle. Those that
    have a `rendezvous` to watch start all at once, since none can be ready without the others."""
    ranks = [Rank(take_turns) for _ in range(count)]
    with contextlib.ExitStack() as stack:
        for number, rank in enumerate(ranks):
            try:
                rank.worker = stack.enter_context(start(number))
            except TaskEnded as ended:
                rank.ended = ended
            if take_turns or (number == 0 and not rendezvous):  # PoCL crashes when several compile one kernel at once
                gather([rank])
        gather([rank for rank in ranks if not rank.reply], rendezvous)
        yield ranks


def tell(ranks: list[Rank], watch: Watch | None = None, **order: Any) -> None:
    """Gives all of them one order, a "step", to "endure" or to "finish", and returns when each has done so or ended."""
    for rank in ranks:
        if not rank.ended:
            rank.order(**order)
    gather(ranks, watch)


def gather(ranks: list[Rank], watch: Watch | None = None) -> None:
    awaited = ranks
    while awaited := [
        rank for rank in awaited if not rank.ended and not rank.has_answered(wait=len(awaited) == 1 and not watch)
    ]:
        if watch:
            watch(ranks)
        select.select([rank.worker.channel.socket for rank in awaited], [], [], 0.5)
