"""Is the reported rate what a hand-written loop gets? A round of ours and a plain process take turns."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean as mean

from benchmarks.harness import PEERS, Bench, Row, in_turns
from runner.backends.catalog import installed
from runner.backends.clang import provide_clang
from runner.config.composer import Sources
from runner.config.sweep import Sweep
from runner.core.statistics import Estimate, geometric_mean
from runner.core.task import Job
from runner.engine.autodetect import Autodetect
from runner.engine.pool import Pool, worker_variables
from runner.engine.rounds import TaskRounds

MIN_PAIRS, MAX_PAIRS, CASE_S = 4, 12, 6.0


def against_plain_loops(bench: Bench) -> Iterator[Row]:
    provide_clang()
    cases: dict[str, Estimate] = {}
    for framework in installed():
        overrides = ["workload=pw,mm,mm_pw,mha,copy", "size=medium,large", "device=cpu", f"framework={framework.name}"]
        with Pool() as pool:
            jobs = Autodetect(pool).complete(Sweep(Sources(), overrides).jobs())
            # The same threads and allocator settings: without them the plain loop would be far easier to beat.
            env = {**os.environ, **worker_variables(jobs[0].task), "DEV": "CPU", "PARALLEL": "0"}
            command = [sys.executable, PEERS / "plain_loop.py", framework.name]
            pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
            with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=quiet, text=True) as peer:
                pool.load(jobs)
                for job in jobs:
                    name = f"{job.task.workload} {job.task.size} on {framework.name}"
                    cases[name] = ratio = _rate_ratio(pool, peer, job)
                    print(f"  {name}: {ratio.value:.3f} ({ratio.lo:.3f}–{ratio.hi:.3f})", file=sys.stderr, flush=True)
    overall = mean(each.value for each in cases.values())
    shown_slower = [name for name, each in cases.items() if each.hi is not None and each.hi < 0.95]
    lowest, highest = (f(cases, key=lambda name: cases[name].value) for f in (min, max))
    what = f"reported rate beside a plain loop's, {len(cases)} cases"
    yield Row(f"{what}: geometric mean", f"{overall:.3f}×", "at least 0.97×", overall >= 0.97)
    extremes = f"from {cases[lowest].value:.2f}× ({lowest}) to {cases[highest].value:.2f}× ({highest})"
    yield Row(
        "cases shown to be over 5% slower", f"{', '.join(shown_slower) or 'none'}; {extremes}", "none", not shown_slower
    )


def _rate_ratio(pool: Pool, peer: subprocess.Popen[str], job: Job) -> Estimate:
    rounds, began = TaskRounds(job), time.monotonic()
    ratios: list[float] = []
    while len(ratios) < MIN_PAIRS or (len(ratios) < MAX_PAIRS and time.monotonic() - began < CASE_S):
        ours, theirs = in_turns(2, partial(_round_s, pool, rounds), partial(_plain_s, peer, job))
        ratios += [b / a for a, b in zip(ours, theirs, strict=True)]
    return geometric_mean(ratios)


def _round_s(pool: Pool, rounds: TaskRounds) -> float:
    with pool.start(rounds.job, "round", **rounds.request()) as worker:
        rounds.add(worker.receive())
    pool.settle()
    return rounds.times_s()[-1]


def _plain_s(peer: subprocess.Popen[str], job: Job) -> float:
    assert peer.stdin and peer.stdout
    print(job.task.workload, job.task.size, file=peer.stdin, flush=True)
    time_s = float(peer.stdout.readline())
    time.sleep(0.05)  # its process is still giving back its memory
    return time_s
