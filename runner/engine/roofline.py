"""Measures the roof of a device with the built-in workloads, once, and keeps it in the cache folder."""

from __future__ import annotations

import contextlib
import json
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from runner.backends.catalog import installed
from runner.core.dtypes import FLOATS
from runner.core.result import Round
from runner.core.task import Job, Measure, digest
from runner.engine.bound import BEATEN_PCT, Roof
from runner.engine.diagnosis import busy_cores
from runner.engine.processes.pool import Pool, template_key
from runner.engine.processes.worker import TaskEnded
from runner.host.files import cache_dir, write_cached
from runner.host.machine import Load
from runner.worker.facts import Facts

METHOD = 2  # raise it when the probes change, so that cached roofs are measured again
MATMUL_S = 0.02  # a matmul that takes this long has reached its device's rate
PROBES = {
    "mm": "runner.workloads.mm.Matmul",
    "pw": "runner.workloads.pw.Pointwise",
    "copy": "runner.workloads.copy.Copy",
}


class Rooflines:
    def __init__(self, pool: Pool, say: Callable[[str], None]) -> None:
        self._pool, self._say = pool, say
        self._known: dict[str, float | None] = {}
        self._asked: set[str] = set()
        self._fresh: set[str] = set()  # measured by this sweep
        self._probed: list[Round] = []
        self._doubtful: set[str] = set()  # measured on a busy machine
        self._doubt, self._cores, self._used = False, 1, set[str]()

    def knows(self, job: Job) -> bool:
        """Whether its roof is at hand, with nothing to read or measure."""
        return _kind_of(job) in self._asked

    def roof(self, job: Job, facts: Facts, doubt: bool = False, reached: float | None = None) -> Roof:
        """`doubt` says that a result has far beaten the roof, so one from the cache is to be measured again. A matmul
        that `reached` a few more GFLOP/s is a better probe than ours, and raises it."""
        if doubt:
            self._known = {name: value for name, value in self._known.items() if name in self._fresh}
        self._asked.add(_kind_of(job))
        self._doubt, self._cores, self._used = doubt, facts["environment"]["cores"], set()
        task, found, device = job.task, installed(job.task.python), facts["environment"]["device"]
        # The roof is the device's: of a task's variables, only those that choose the device have a say in it.
        env = {name: value for name, value in task.env.items() if name.endswith("_VISIBLE_DEVICES")}
        plain = replace(task, env=env, compile={}, cache="hot", sync="batch", seed=0, passes="forward")
        base = Job(plain, "", job.backend_class, timeout=job.timeout)
        backends = {each.target: each.name for each in found} | {job.backend_class: task.framework}
        rivals = [
            replace(base, backend_class=target, task=replace(base.task, framework=name, mode="eager"))
            for target, name in backends.items()
        ]
        versions = [each.version for each in found]
        machine = [METHOD, socket.gethostname(), device, task.device, env, task.threads, versions]
        cache_bytes = facts["cache_bytes"]
        key = [*machine, task.dtype, task.tf32]
        gflops = self._cached(key, f"peak {task.dtype} GFLOP/s", rivals, self._peak_gflops)
        is_probe = job.workload_class == PROBES["mm"] and task.env == env and not task.compile
        if gflops and reached and is_probe and gflops < reached <= gflops * BEATEN_PCT / 100:
            gflops = self._keep(key, reached, digest(key) in self._doubtful)
        return Roof(
            gflops=gflops,
            gbps=self._cached(machine, "memory bandwidth", rivals, lambda jobs: self._peak_gbps(jobs, cache_bytes)),
            cache_bytes=cache_bytes,
            launch_s=self._cached([*machine, job.backend_class, task.mode], None, [base], self._launch_s),
            doubtful=bool(self._used & self._doubtful),
        )

    def _cached(
        self, key: list[Any], what: str | None, jobs: list[Job], measure: Callable[[list[Job]], float | None]
    ) -> float | None:
        name = digest(key)
        self._used |= {name} if what else set()
        if name in self._known:
            return self._known[name]
        value, doubtful = None, False
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            kept = json.loads(_path(key).read_text())
            value, doubtful = float(kept["value"]), kept.get("doubtful", False)
        if value is None or (self._is_idle if doubtful else self._doubt and what):
            if what:
                self._say(f"measuring the roofline of {jobs[0].task.device}: {what} (roofline=false skips it)")
            self._pool.load(jobs)
            self._probed = []
            best = max if what else min  # a peak is a rate, and the launch a time
            value = best(filter(None, [value, measure(jobs)]), default=None)
            doubtful = busy_cores(self._probed, self._cores) is not None
            self._fresh.add(name)
            self._keep(key, value, doubtful)
        self._doubtful = self._doubtful | {name} if doubtful else self._doubtful - {name}
        self._known[name] = value
        return value

    def _keep(self, key: list[Any], value: float | None, doubtful: bool) -> float | None:
        write_cached(_path(key), json.dumps({"value": value, "doubtful": doubtful, "key": key}))
        self._known[digest(key)] = value
        return value

    @cached_property
    def _is_idle(self) -> bool:
        """Whether a doubtful roof could be measured better now."""
        self._pool.settle()
        with (load := Load()).running():
            time.sleep(0.3)
        return busy_cores([Round([], readings=load.readings)], self._cores) is None

    def _peak_gflops(self, jobs: list[Job]) -> float | None:
        """Each framework's matmul, grown until it is long enough. One that is far behind at the start is dropped."""
        size, layout = 256, "nn" if jobs[0].task.dtype in FLOATS else "nt"  # GPUs are made for 8 bits that way round
        starts = [(time_s, job) for job in jobs if (time_s := self._best_s(job, "mm", size, layout=layout))]
        rates = []
        for time_s, job in starts:
            n, hopeful = size, job.task.device_kind != "cpu" or time_s < 5 * min(each for each, _ in starts)
            rates.append(2 * n**3 / time_s / 1e9)
            while hopeful and time_s < MATMUL_S / 2 and n < 8192:
                # An accelerator is at its best on powers of two, and may be faster before its power cap sets in.
                enough = round(n * (MATMUL_S / time_s) ** (1 / 3) / 256) * 256 if job.task.device_kind == "cpu" else 0
                n = min(8192, max(2 * n, enough))
                if not (time_s := self._best_s(job, "mm", n, layout=layout)):
                    break
                rates.append(2 * n**3 / time_s / 1e9)
        return max(rates, default=None)

    def _peak_gbps(self, jobs: list[Job], cache_bytes: int) -> float | None:
        """A copy and an add into written memory, each over several times the cache."""
        rates = []
        for job in jobs:
            job = replace(job, task=replace(job.task, dtype="float32"))
            size_bytes = max(2 * cache_bytes, 2**26 if job.task.device_kind == "cpu" else 2**28)
            if time_s := self._best_s(job, "copy", size_bytes, route="d2d"):
                rates.append(2 * size_bytes / time_s / 1e9)
            if time_s := self._best_s(job, "pw", size_bytes // 4, out="reuse"):
                rates.append(3 * size_bytes / time_s / 1e9)
        return max(rates, default=None)

    def _launch_s(self, jobs: list[Job]) -> float | None:
        return self._best_s(replace(jobs[0], task=replace(jobs[0].task, dtype="float32")), "pw", 16)

    def _best_s(self, job: Job, workload: str, size: int, **options: Any) -> float:
        """The fastest sample of one checked round; 0 if it cannot be had."""
        task = replace(job.task, workload=workload, size=size, options=options)
        probe = replace(job, task=task, workload_class=PROBES[workload], measure=Measure(time=0.04))
        try:
            with self._pool.start(probe, "round", shares=True, first=True) as worker:
                self._probed.append(Round(**worker.receive()["round"]))
        except TaskEnded:
            return 0.0
        return min(self._probed[-1].samples_s)


def _path(key: list[Any]) -> Path:
    return cache_dir() / "roofline" / f"{digest(key)}.json"


def _kind_of(job: Job) -> str:
    return digest([template_key(job), job.task.device, job.task.dtype, job.task.tf32])
