"""What the schedule tells whoever is watching. It is called while no clock runs, but for a long round's progress."""

from __future__ import annotations

from runner.core.messages import say
from runner.core.result import Result
from runner.core.task import Job


class Observer:
    def say(self, message: str) -> None:
        say(message)

    def working_on(self, job: Job, share_done: float) -> None:
        pass

    def enduring(self, job: Job, left_s: float) -> None:
        """Of a round of `measure.duration`."""

    def finished(self, job: Job, result: Result) -> None:
        """The result is on disk by now."""

    def group_begins(self) -> None:
        """The devices are ours, so work that would disturb another sweep may start."""

    def fall_silent(self) -> None:
        """Returns when the observer has no work of its own going on: the clock is about to start."""

    def group_finished(self, results: list[Result]) -> None:
        pass
