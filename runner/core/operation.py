"""What a workload hands to the harness: the functions to call, and how much work they do. It does no timing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from runner.core.notice import Notice


@dataclass(kw_only=True)
class Work:
    """Describes one iteration. The rates of a result, and its place under the roofline, are worked out from this."""

    flops: float | None = None
    # Where `flops` is None, the framework may count them. The count is 0 for work that is mostly light operations.
    counted_flops: int | None = None
    bytes: float | None = None
    bytes_are_inferred: bool = False  # nobody stated them: they are the size of the user's inputs and outputs
    items: float | None = None  # the things that it handles, such as tokens or images
    bus_bytes: float | None = None  # what a collective moves over each rank's link
    launches: int = 1  # the calls to the framework in one iteration
    devices: int | None = None  # how many devices share `bytes`
    over_link: bool = False  # it is a transfer between two different memories
    asynchronous: bool = False  # the framework claims that its calls return before the work is done
    mechanism: str | None = None  # how a transfer is made

    @property
    def known_flops(self) -> float | None:
        """Gives the FLOPs as they were stated or else counted, or None if nothing is known of them."""
        return self.counted_flops if self.flops is None else self.flops


@dataclass
class Operation(Work):
    run: Callable[[], Any]  # queues one iteration and returns its output
    wait: Callable[[], None]  # returns when the device has finished all that was queued
    # Takes the last output and raises WrongOutput if it is wrong. Returns the error, or None for an exact comparison.
    check: Callable[[Any], float | None] | None = None
    recheck: Callable[[Any], object] | None = None  # a quicker `check`, after which a long round can go on
    inspect_first: Callable[[Any], None] | None = None  # is shown the output of the first block
    reset_output: Callable[[], None] | None = None  # undoes the warm-up's work, so that the timed work is checked
    prepare: Callable[[], None] | None = None  # runs before each iteration, untimed
    calls_per_prepare: int | None = None  # if set, `prepare` need only run before each batch of this many iterations
    # Runs after each iteration, untimed. It returns True if the parent should be sent `findings` at once.
    after_iteration: Callable[[], bool] | None = None
    findings: dict[str, Any] = field(default_factory=dict)  # what `after_iteration` has found so far
    phases: dict[str, Callable[[], Any]] = field(default_factory=dict)  # the parts of `run`, each timed by itself
    # These two are for a collective. `align` returns when all ranks are ready for a block. `slowest` takes this
    # rank's times, and returns the longest of every rank's.
    align: Callable[[], None] | None = None
    slowest: Callable[[list[float]], list[float]] | None = None
    has_device_time: bool = True  # False where the work goes on a stream that no event can be put on
    notices: list[Notice] = field(default_factory=list)
