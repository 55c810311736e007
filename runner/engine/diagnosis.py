"""Reasons to doubt a figure. Each gives what was seen and what to do about it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import median

from runner.core.result import Round
from runner.core.task import Job
from runner.core.units import duration, figure, interval_width
from runner.engine.bound import BEATEN_PCT
from runner.worker.facts import Facts

CHANGE = 1.1


def busy_cores(rounds: list[Round], cores: int) -> float | None:
    """How many cores' worth other processes took during these rounds, if enough to matter."""
    others_s, wall_s = (sum(each.readings.get(name, 0) for each in rounds) for name in ("others_s", "wall_s"))
    # The kernel counts in hundredths of a second, so a little proves nothing.
    return others_s / wall_s if others_s > max(0.1, wall_s * max(0.4, cores / 4)) else None


def misses_work(rounds: list[Round]) -> bool:
    return 2 * sum(each.missed_work() for each in rounds) > len(rounds)


def change_within(samples: list[float]) -> float:
    """The largest factor by which a round's later times lie clear of its earlier ones; 1 if they overlap."""
    factors = [1.0]
    for cut in (
        range(len(samples) // 5, len(samples) * 4 // 5 + 1, max(1, len(samples) // 20)) if len(samples) >= 10 else ()
    ):
        early, late = sorted(samples[:cut]), sorted(samples[cut:])
        (early_low, early_high), (late_low, late_high) = (
            (s[len(s) // 10], s[-1 - len(s) // 10]) for s in (early, late)
        )
        if early_low > 0 and (late_low > early_high or late_high < early_low):
            factors.append(median(late) / median(early))
    return max(factors, key=lambda factor: abs(math.log(factor or 1)))


def warnings_about(
    job: Job, rounds: list[Round], facts: Facts, metrics: dict[str, float], printed_bytes: int = 0
) -> Iterator[str]:
    task, cores = job.task, facts["environment"]["cores"]

    def total(name: str) -> float:
        return sum(each.readings.get(name, 0) for each in rounds)

    if printed_bytes > 2**20:  # reading that is what keeps the machine busy
        yield "it prints over 1 MiB in a round, and printing is part of its time. Print less."
    elif others := busy_cores(rounds, cores):
        yield f"the machine was busy: other processes used {others:.1f} of its {cores} cores. Stop them, and run again."

    if metrics.get("roofline_pct", 0) > BEATEN_PCT:
        yield (
            f"this is {metrics['roofline_pct']:.0f}% of the measured roof. Either the roof was measured on a busy "
            "machine, or flops and bytes overstate the work: check them, and run again."
        )

    if task.threads > cores:
        yield (
            f"threads={task.threads} is more than the {cores} cores that affinity and the container's quota allow. "
            f"Use threads={cores}."
        )
    if (used := facts.get("threads_used")) and used < task.threads:
        yield (
            f"{task.framework} uses {used} of threads={task.threads} here. "
            f"Use threads={used} to compare like with like."
        )
    if used and used > task.threads:
        yield f"{task.framework} uses {used} threads, where threads={task.threads}. Your code or an `env` has set them."

    faults = median(each.readings.get("page_faults", 0) / max(each.iters, 1) for each in rounds)
    in_kernel = total("system_s") / max(total("system_s") + total("user_s"), 1e-9)
    if faults >= 8 and in_kernel >= 0.3 and task.device_kind == "cpu":
        remedy = (
            "Use workload.out=reuse" if task.options.get("out") == "new" else "Reuse buffers, or use a smaller size,"
        )
        yield (
            f"page faults dominate: {faults:,.0f} an iteration, with {in_kernel:.0%} of the time in the kernel. "
            f"{remedy} to leave allocation out."
        )

    if task.passes == "backward" and facts["flops"] == facts["bytes"] == 0:
        yield "its backward pass has no work to do, so this is the time of the framework's own bookkeeping."
    elif count := facts.get("count"):
        if count["kernels"] == 0:
            yield (
                f"work was dropped: {task.framework} ran no kernel in an iteration. "
                "Compute inside the timed function, and return the result."
            )
        elif count["all_flops"] < (facts["flops"] or 0) // 2:
            yield (
                f"work was dropped: {task.framework} counted {count['flops']:,} operations of the {facts['flops']:,} "
                "expected, so GFLOP/s overstates. Check the workload's flops, and that the result uses all the work."
            )

    if facts["asynchronous"] and metrics["time_s"] > 1e-3 and metrics["queue_s"] > 0.9 * metrics["time_s"]:
        yield (
            f"the asynchronous calls blocked, for {figure(100 * metrics['queue_s'] / metrics['time_s'])}% of "
            f"{duration(metrics['time_s'])}. Do not count on overlapping them with computation."
        )

    if misses_work(rounds):
        yield (
            "its device time is left out: it is far below what the host waited for, so some work was on a stream that "
            "the events did not see. profile=true times every stream."
        )
    # In most of its rounds, since a shared machine does it to one now and then.
    change = median(change_within(each.samples_s) for each in rounds)
    if not job.measure.duration and job.side is None and not 1 / CHANGE < change < CHANGE:
        yield (
            f"its times {'rose' if change > 1 else 'fell'} by {abs(change - 1):.0%} within a round, so they depend "
            "on its length. measure.duration=10 shows what it sustains."
        )
    # Last, as the least: the table shows the interval anyway.
    factor, precision = metrics.get("time_hi_s", 0) / metrics["time_s"], job.measure.precision
    if factor > 1 + precision + 1e-12 and job.side is None:  # under `ab` it is the ratio's interval that counts
        more = "measure.max_time" if job.measure.rounds is None else "measure.rounds"
        yield f"the interval is {interval_width(factor)}, wider than measure.precision={precision:g}. Raise {more}."
