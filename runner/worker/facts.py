"""What a task's first round finds out about it, beyond its times."""

from __future__ import annotations

from typing import Any, TypedDict


class Facts(TypedDict, total=False):
    """Filled in as the round goes, so one that ends badly has only some."""

    environment: dict[str, Any]
    cache_bytes: int

    # From the Operation, which explains them.
    flops: float | None
    bytes: float | None
    bus_bytes: float | None
    launches: int
    devices: int | None
    over_link: bool
    asynchronous: bool
    mechanism: str | None
    warnings: list[str]

    cpu_kernel_s: float | None
    queues: bool  # its calls return before the work is done
    metrics: dict[str, float]  # what the probes found
    details: dict[str, Any]
    trace: str
    count: dict[str, Any]  # a backend's Count
    checked: bool
    peak_memory_bytes: int | None
    threads_used: int | None
    imported: dict[str, str]  # see UserCode.imported; every round reports it
    unseen_s: float  # see replay.unseen_cost_s
    doubts: list[str]  # that code which keeps its inputs to itself does the work each time
    is_bystander: bool  # it failed because another rank had
