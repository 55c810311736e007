"""Places a result under the roofline of its device: what limits its speed, and how near it comes to that limit."""

from __future__ import annotations

from dataclasses import dataclass

from runner.core.operation import Work
from runner.core.task import Job
from runner.worker.protocol import RoundReport

BEATEN_PCT = 120  # a result this far above the roof is more than noise explains
LAUNCH_BOUND = 3  # a time within this multiple of the time of launching says little about the work
BUSY = 0.7  # a device that works for this share of the time is what limits the speed

Placement = tuple[str | None, float | None]  # the bound, such as "memory", and the percentage of it that is reached


@dataclass(frozen=True)
class Roof:
    gflops: float | None
    gbps: float | None
    cache_bytes: int
    launch_s: float | None  # the time of one operation on a few elements, in the task's own framework and mode
    doubtful: bool = False  # the machine was busy when a peak was measured


@dataclass(frozen=True)
class Activity:
    """What the device and the host did, as shares of an iteration's time. None is not known."""

    busy: float | None = None  # kernels were running
    queueing: float | None = None  # the host was queueing work, where its calls return before the work is done
    launches: float = 1


def has_roof(work: Work) -> bool:
    """Says whether enough is known of the work to compare it with the device's peaks."""
    if work.over_link or (work.known_flops is None and work.bytes_are_inferred):
        return False
    return bool(work.known_flops or work.bytes)


def place_under_roof(roof: Roof | None, job: Job, report: RoundReport, metrics: dict[str, float]) -> Placement:
    """`report` is that of the task's first round."""
    if job.roofline and report.work.over_link:
        return "link", None
    if roof is None:
        return None, None
    time_s, readings = metrics["time_s"], report.round.readings
    busy_s = metrics.get("device_time_s") or metrics.get("kernel_time_s") or readings.get("cpu_kernel_s")
    activity = Activity(
        # CPU kernels are timed in a single call, which may have run far faster than the task's mean. Their share of
        # that same call is then the better evidence.
        busy=max(busy_s / time_s, readings.get("cpu_kernel_share", 0)) if busy_s else None,
        queueing=metrics["queue_s"] / time_s if report.queues else None,
        launches=1 if job.task.mode == "compiled" else readings.get("counted_kernels") or report.work.launches,
    )
    traffic_bytes = metrics.get("bytes", 0) * (2 if job.declared.transfer else 1)  # a copy reads and writes
    bound, percent = placement(roof, metrics.get("flops", 0), traffic_bytes, time_s, job.task.cache == "cold", activity)
    # Bytes alone give a share of the bandwidth, but they would make even a convolution look limited by memory.
    return bound if job.declared.transfer or report.work.known_flops is not None else None, percent


def placement(roof: Roof, flops: float, traffic_bytes: float, time_s: float, cold: bool, seen: Activity) -> Placement:
    """`traffic_bytes` is what crosses the memory bus, which is also the working set."""
    if (flops and not roof.gflops) or not roof.gbps or not (flops or traffic_bytes):
        return None, None
    compute_s = flops / (roof.gflops * 1e9) if roof.gflops else 0.0
    memory_s = traffic_bytes / (roof.gbps * 1e9)
    # A cache also holds part of a working set that is somewhat larger than it is. That shows as beating the memory.
    is_partly_cached = traffic_bytes <= 3 * roof.cache_bytes and memory_s > time_s
    in_cache = not cold and (traffic_bytes <= roof.cache_bytes or is_partly_cached) and memory_s > compute_s
    percent = None if in_cache else 100 * max(compute_s, memory_s) / time_s
    if _is_launch_bound(roof, time_s, percent or 0, seen):
        return "launch", percent
    if in_cache:
        return "cache", percent
    return "compute" if compute_s >= memory_s else "memory", percent


def _is_launch_bound(roof: Roof, time_s: float, percent: float, seen: Activity) -> bool:
    if seen.busy is not None:
        return seen.busy < BUSY
    if seen.queueing is not None and 1 - seen.queueing >= BUSY:
        return False
    # A full queue holds the host up too, so queueing counts only for a result that is far below the roof.
    if seen.queueing is not None and seen.queueing > 0.9 and 0 < percent < 10:
        return True
    return time_s <= LAUNCH_BOUND * seen.launches * (roof.launch_s or 0) and percent < 50
