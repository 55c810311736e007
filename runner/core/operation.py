"""What a workload hands to the harness: things to call, and none of the timing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from runner.core.notice import Notice


@dataclass
class Operation:
    run: Callable[[], Any]  # queues one iteration and returns its output
    wait: Callable[[], None]  # returns when the device has finished all that was queued
    # Takes the last output and raises WrongOutput, or returns the error if there is such a thing as a small one.
    check: Callable[[Any], float | None] | None = None
    recheck: Callable[[Any], object] | None = None  # the same for a long round: it is quick, and the round can go on
    inspect_first: Callable[[Any], None] | None = None  # is shown the first output, in a round that will be checked
    reset_output: Callable[[], None] | None = None  # undoes the warm-up's work, so that the check is of the timed part
    prepare: Callable[[], None] | None = None  # before each iteration, untimed
    after_iteration: Callable[[], bool] | None = (
        None  # after each, untimed; true if it has found something that cannot wait
    )
    findings: dict[str, Any] = field(default_factory=dict)  # what `finish` has found so far, for the parent
    phases: dict[str, Callable[[], Any]] = field(default_factory=dict)  # the parts of `run`, each waited for
    # Of a collective: the first returns when all ranks are ready for a block, and the second gives their longest times.
    align: Callable[[], None] | None = None
    slowest: Callable[[list[float]], list[float]] | None = None
    flops: float | None = None
    bytes: float | None = None
    bus_bytes: float | None = None  # what a collective moves over each rank's link
    launches: int = 1  # the framework calls in `run`
    devices: int | None = None  # how many share `bytes`
    over_link: bool = False  # a transfer between two memories
    asynchronous: bool = False  # the framework claims to return before the work is done
    has_device_time: bool = True  # False where the work goes on a stream that no event can be put on
    mechanism: str | None = None
    warnings: list[str] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
