"""Runs the processes of a stress test together, and adds up what they find."""

from __future__ import annotations

import time
from statistics import median
from typing import Any

from runner.engine.observer import Observer
from runner.engine.processes.in_step import Rank, tell
from runner.engine.processes.worker import TaskEnded
from runner.engine.rounds import TaskRounds

STEP_S = 0.5
PROGRESS_INTERVAL_S = 2.0
MAX_BLOCKS = 1000  # a long run must not make a huge result


def run_stress(ranks: list[Rank], rounds: TaskRounds, observer: Observer) -> None:
    """Raises TaskEnded unless every process finishes with no mismatch."""
    job, said_at = rounds.job, time.monotonic()
    name, trips = job.task.workload, job.declared.iterations
    processes: list[dict[str, Any]] = [
        {"process": number, "copies": 0, "mismatches": 0, "first": []} for number in range(len(ranks))
    ]
    counts, size, made, step = {"copies": 0, "mismatches": 0}, -(-trips // MAX_BLOCKS), 0, 1
    excuse = None
    while made < trips and (alive := [rank for rank in ranks if not rank.ended]):
        began, blocks = time.monotonic(), [min(size, trips - start) for start in range(made, trips, size)[:step]]
        tell(alive, kind="step", counts=blocks)
        made, step = made + sum(blocks), max(1, min(10 * step, int(step * STEP_S / (time.monotonic() - began))))
        for rank, process in zip(ranks, processes, strict=True):
            excuse = rank.findings.pop("excuse", excuse)
            for mismatch in rank.findings.get("first", [])[len(process["first"]) :]:
                observer.say(f"{name}: mismatch {_describe(process, mismatch)}")
            process.update(rank.findings)
            if rank in alive and rank.ended:
                observer.say(f"{name}: process {process['process']}: {rank.ended.reason}")
        counts = {key: sum(process[key] for process in processes) for key in counts}
        if made < trips and time.monotonic() - said_at > PROGRESS_INTERVAL_S:
            said_at = time.monotonic()
            observer.working_on(job, made / trips)
            observer.say(
                f"{name}: {counts['copies']} of {trips * len(ranks)} copies, {counts['mismatches']} mismatches"
            )
    tell(ranks, kind="finish")

    facts: Any = next((rank.reply["facts"] for rank in ranks if not rank.ended), {})
    if counts["copies"]:
        rounds.counts, rounds.details["processes"] = dict(counts), processes
    ends = [(rank.ended, f"process {number}: {rank.ended.reason}") for number, rank in enumerate(ranks) if rank.ended]
    for process in (each for each in processes if each["first"]):
        found = f"{counts['mismatches']} of {counts['copies']} copies differ; {_describe(process, process['first'][0])}"
        raise TaskEnded(
            "wrong", "; ".join(filter(None, [found, excuse, *(blame for _, blame in ends[:1])])), facts=facts
        )
    for ended, blame in ends:
        raise TaskEnded(
            ended.status, ended.reason if ended.status == "skipped" else blame, ended.log, facts or ended.facts
        )
    # The load, memory and threads of one process say nothing of a test that has several.
    taken = [rank.reply["round"] for rank in ranks]
    merged = {key: [median(each[key]) for each in taken] for key in ("samples_s", "queue_samples_s")}
    readings = {"reference_s": taken[0]["readings"]["reference_s"]}
    facts |= {"checked": True, "threads_used": None, "peak_memory_bytes": None}
    rounds.add({"facts": facts, "round": {**merged, "iters": counts["copies"], "readings": readings}})


def _describe(process: dict[str, Any], mismatch: dict[str, int]) -> str:
    return (
        f"in process {process['process']}, trip {mismatch['trip']}: "
        f"{mismatch['bytes']:,} wrong byte{'s' * (mismatch['bytes'] > 1)} from offset {mismatch['offset']:,}"
    )
