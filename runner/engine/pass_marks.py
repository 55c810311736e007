"""Finds the pass marks that a task has missed."""

from __future__ import annotations

import math

from runner.core.metrics import METRICS, mark_text
from runner.core.percentiles import PERCENTILES, calls_needed
from runner.core.result import Round
from runner.core.task import Job
from runner.worker.plans import Quota


def missed_marks(job: Job, rounds: list[Round], metrics: dict[str, float]) -> list[str]:
    """Returns a sentence for each. A mark on a percentile is also missed if there were too few calls to give it."""
    missed = []
    for name, marks in job.expect.items():
        for end, mark in marks.items():
            if (value := metrics.get(name)) is None:
                if name in PERCENTILES:
                    missed.append(f"{mark_text(name, end, mark)} is not met, since {_too_few(job, rounds, name)}")
            elif value < mark if end == "min" else value > mark:
                shown = METRICS[name].text(value) if METRICS[name].unit == "s" else f"{value:.4g}"
                missed.append(f"{name} is {shown}, {'below' if end == 'min' else 'above'} {mark_text(name, end, mark)}")
    return missed


def _too_few(job: Job, rounds: list[Round], name: str) -> str:
    needed, calls = calls_needed([name]), sum(taken.iters for taken in rounds)
    problem = f"{name} needs {needed} timed calls, and there were {calls}."
    if job.declared.iterations:
        return f"{problem} Give the stress test more iterations."
    if job.measure.duration:
        return f"{problem} Raise measure.duration: only its second half counts."
    if job.measure.iters is not None:
        return f"{problem} Set measure.iters={Quota.of(job).iters}, or leave it unset."
    round_s = Quota.of(job).iters * max(taken.median_s for taken in rounds)
    if round_s > Quota.of(job).within_s / 4:  # the sides of `ab` and `tune` share that time
        return f"{problem} They take longer than timeout={job.timeout:g} allows. Set timeout={math.ceil(10 * round_s)}."
    return f"{problem} Set measure.iters={math.ceil(needed / len(rounds))}."
