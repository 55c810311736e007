"""The nodes of one Slurm job, each with a parent of its own. They leave each other notes in the sweep's folder.

That is only for what torch.distributed cannot carry: where to meet, and what became of a rank that has died.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from runner.core.task import Job
from runner.engine import locks
from runner.host import slurm
from runner.host.files import list_names, write_atomically, writing
from runner.worker.channel import Message

POLL_S = 0.02


class Nodes:
    """By default there is just this machine."""

    def __init__(self, names: list[str] | None = None, number: int = 0, folder: Path | None = None) -> None:
        self.names, self.number, self._folder = names or [socket.gethostname()], number, folder
        self._lost: set[int] = set()  # those that have once given no word

    @classmethod
    def of_this_job(cls, sweep: Path) -> Nodes:
        attempt = f"job-{os.environ['SLURM_JOB_ID']}-{os.environ.get('SLURM_RESTART_COUNT', 0)}"
        with writing(folder := sweep / "launcher" / attempt), contextlib.suppress(FileExistsError):
            folder.mkdir()
        return cls(slurm.host_names(os.environ["SLURM_JOB_NODELIST"]), int(os.environ["SLURM_NODEID"]), folder)

    def post(self, topic: str, **note: Any) -> None:
        if self._folder:
            write_atomically(self._folder / f"{topic}.{self.number}", json.dumps(note))

    def posted(self, topic: str) -> set[int]:
        names = (name.rpartition(".") for name in (list_names(self._folder) if self._folder else ()))
        return {int(number) for about, _, number in names if about == topic}

    def gather(self, topic: str, timeout_s: float, **note: Any) -> list[Message | None]:
        """Every node's note, with None for a node that gives none in time."""
        if not self._folder:
            return [note]
        self.post(topic, **note)
        self._await(topic, set(everyone := range(len(self.names))), timeout_s)
        paths = (None if number in self._lost else self._folder / f"{topic}.{number}" for number in everyone)
        return [json.loads(path.read_bytes()) if path else None for path in paths]

    @contextlib.contextmanager
    def holding(self, jobs: list[Job], holder: str, say: Callable[[str], None]) -> Iterator[None]:
        """The locks of all nodes, one after another: two tasks that each had some would wait for ever."""

        def waits(message: str) -> None:
            self.post("waiting")
            say(message)

        self._await("locked", set(range(self.number)), jobs[0].timeout)
        with locks.holding(jobs, holder, waits, self._folder.name if self._folder else ""):
            self.post("locked")
            self._await("locked", set(range(self.number + 1, len(self.names))), jobs[0].timeout)
            yield

    def _await(self, topic: str, numbers: set[int], timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while missing := numbers - self._lost - self.posted(topic):
            if self.posted("waiting") - self.posted("locked"):  # for another sweep, which has no time limit
                deadline = time.monotonic() + timeout_s
            if time.monotonic() > deadline:
                self._lost |= missing
            time.sleep(POLL_S)
