"""Where a result stands under the roofline of its device."""

from __future__ import annotations

from dataclasses import dataclass

BEATEN_PCT = 120  # more than noise explains
LAUNCH_BOUND = 3  # within this multiple of the time of doing nothing, a time says little about the work
BUSY = 0.7  # a device that works for this share of the time sets the pace

Standing = tuple[str | None, float | None]  # the bound, and the percentage of it


@dataclass(frozen=True)
class Roof:
    gflops: float | None
    gbps: float | None
    cache_bytes: int
    launch_s: float | None  # one operation on a few elements, in the task's own framework and mode
    doubtful: bool = False  # the machine was busy when a peak was measured


@dataclass(frozen=True)
class Evidence:
    """Of who sets the pace, as shares of an iteration's time."""

    busy: float | None = None  # the kernels were running
    queueing: float | None = None  # the host was, where its calls return before the work is done
    launches: int = 1


def standing(roof: Roof, flops: float, traffic_bytes: float, time_s: float, cold: bool, seen: Evidence) -> Standing:
    """`traffic_bytes` is what crosses the memory bus, which is also the working set."""
    if (flops and not roof.gflops) or not roof.gbps or not (flops or traffic_bytes):
        return None, None
    compute_s = flops / (roof.gflops * 1e9) if roof.gflops else 0.0
    memory_s = traffic_bytes / (roof.gbps * 1e9)
    # A cache holds part of a working set that is somewhat larger, too, and then the memory's roof is beaten.
    cached = not cold and (
        traffic_bytes <= roof.cache_bytes or (traffic_bytes <= 3 * roof.cache_bytes and memory_s > time_s)
    )
    in_cache = cached and memory_s > compute_s
    share = None if in_cache else 100 * max(compute_s, memory_s) / time_s
    if _is_launch_bound(roof, time_s, share or 0, seen):
        return "launch", share
    return "cache" if in_cache else "compute" if compute_s >= memory_s else "memory", share


def _is_launch_bound(roof: Roof, time_s: float, share: float, seen: Evidence) -> bool:
    if seen.busy is not None:
        return seen.busy < BUSY
    if seen.queueing is not None and 1 - seen.queueing >= BUSY:
        return False
    if seen.queueing is not None and seen.queueing > 0.9 and 0 < share < 10:  # a full queue holds the host up too
        return True
    return bool(roof.launch_s) and time_s <= LAUNCH_BOUND * seen.launches * (roof.launch_s or 0) and share < 50
