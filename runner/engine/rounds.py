"""The rounds of one task so far, and the result that they add up to."""

from __future__ import annotations

import math
import re
import socket
import time
from dataclasses import replace
from statistics import median
from typing import Any

from runner.core.metrics import RATES
from runner.core.notice import Notice
from runner.core.redaction import redact
from runner.core.result import Result, Round
from runner.core.statistics import Estimate, geometric_mean, is_precise, sequential_mean
from runner.core.task import Job, field_values
from runner.engine.bound import Evidence, Roof, standing
from runner.engine.diagnosis import misses_work, warnings_about
from runner.engine.processes.worker import TaskEnded
from runner.engine.reference_check import ReferenceCheck
from runner.storage.upgrade import upgraded_result
from runner.worker.channel import Message
from runner.worker.facts import Facts

MIN_ROUNDS = 3
SHORTEST_S = 1e-12  # a clock that did not tick must not reach a logarithm


class TaskRounds:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.taken: list[Round] = []
        self.facts: Facts = {}  # from the first round
        self.details: dict[str, Any] = {}
        self.counts: dict[str, float] = {}  # metrics that hold even for a wrong result
        self.imported: dict[str, str] = {}  # by the user's files
        self.judging = ReferenceCheck(job)
        self.comparison: dict[str, Any] | None = None
        self.ended: TaskEnded | None = None
        self.roof: Roof | None = None
        self.spent_s = 0.0
        self._started_at: float | None = None
        self.printed_bytes = 0  # in a round, at the most
        self._learnt: Message = {}
        self.is_enduring = False  # the clock of its long round has started
        self._warnings: dict[str, str] = {}  # of its rounds: the first of each wording

    def request(self) -> Message:
        """What the next round's worker is told."""
        self._started_at = self._started_at or time.time()
        return {"first": not self.taken, **self._learnt}

    def add(self, reply: Message) -> None:
        if not self.taken:
            self.facts = reply["facts"]
            self._learnt = {name: reply.get(name) for name in ("caches", "warm_calls")}
        taken = Round(**reply["round"])
        if unseen_s := self.facts.get("unseen_s"):  # the device's time was taken on the same values too
            readings = {name: value for name, value in taken.readings.items() if name != "device_time_s"}
            taken = replace(taken, samples_s=[each + unseen_s for each in taken.samples_s], readings=readings)
        self.taken.append(taken)
        for warning in reply.get("warnings", []):
            self._warnings.setdefault(re.sub(r"\d+", "", warning), warning)
        for name in ("notes", "faults"):
            if said := reply.get(name):
                self.details.setdefault(name, said)
        for file, version in reply["facts"].get("imported", {}).items():
            if self.imported.setdefault(file, version) != version:
                self._warnings["edit"] = (
                    f"{file} was edited between this task's rounds, so its time mixes two. Sweep again."
                )

    def end(self, ended: TaskEnded) -> None:
        self.ended, self.facts = ended, self.facts or ended.facts
        self.imported |= ended.facts.get("imported", {})

    @property
    def finished(self) -> bool:
        measure, count = self.job.measure, len(self.taken)
        if self.ended is not None or self.job.declared.iterations or measure.duration:
            return self.ended is not None or count > 0
        if measure.rounds is not None:
            return count >= measure.rounds
        if count < MIN_ROUNDS:
            return False
        return self.spent_s >= measure.max_time or is_precise(self.times_s(), measure.precision)

    @property
    def progress(self) -> float:
        """A guess at the share that is done."""
        measure, count = self.job.measure, len(self.taken)
        if measure.rounds is not None:
            return count / measure.rounds
        return min(count / MIN_ROUNDS, self.spent_s / measure.max_time, 0.99)

    def times_s(self, metric: str = "time_s") -> list[float]:
        return [max(time_s, SHORTEST_S) for each in self.taken if (time_s := each.time_of(metric)) is not None]

    def estimate(self) -> Estimate:
        times = self.times_s()
        adapted = self.job.measure.rounds is None and self.job.side is None and len(times) >= MIN_ROUNDS
        return sequential_mean(times, self.job.measure.precision) if adapted else geometric_mean(times)

    def result(self, sweep: str) -> Result:
        job, facts = self.job, self.facts
        self.details |= facts.get("details", {})
        known: dict[str, Any] = {
            "host": socket.gethostname(),
            "environment": facts.get("environment", {}),
            "mechanism": facts.get("mechanism"),
            "details": self.details,
            "comparison": self.comparison,
            "started_at": self._started_at,
            "ended_at": time.time(),
        }
        if self.judging.check and (facts.get("checked") or (self.ended and self.ended.status == "wrong")):
            self.details["check"] = self.judging.check
        if self.ended is not None:
            status: Any = self.ended.status
            reason, warnings = redact(self.ended.reason), facts.get("warnings", [])
            known |= {
                "reason": reason,
                "checked": status == "wrong",
                "metrics": self.counts,
                "notices": self._notices(warnings),
            }
            return Result.of(job, sweep, status, **known)
        metrics = self._metrics()
        bound = self._place_under_roof(metrics)
        if doubts := facts.get("doubts", []):
            self.details["doubts"] = doubts
        warnings = [
            *(f"{doubt}; workload=kernel can tell." for doubt in doubts),
            *facts["warnings"],
            *warnings_about(job, self.taken, facts, metrics, self.printed_bytes),
            *self._warnings.values(),
        ]
        if self.roof and self.roof.doubtful:
            warnings.append(
                "the roof is doubtful: the machine was busy. A sweep on the idle machine measures it again."
            )
        for name in [name for name, value in metrics.items() if not math.isfinite(value)]:
            warnings.append(f"{name} is {metrics.pop(name)}, so it is left out. Check the workload's flops and bytes.")
        warnings += [
            f"expect.{name} does not apply: this task has no {name}." for name in job.expect if name not in metrics
        ]
        preferred = {"memory": "gbps", "cache": "gbps", "compute": "gflops"}.get(bound or "", job.declared.headline)
        return Result.of(
            job,
            sweep,
            "ok",
            checked=facts.get("checked", False),
            metrics=metrics,
            notices=self._notices(warnings),
            missed=missed_marks(job.expect, metrics),
            headline=next(name for name in (preferred, *RATES) if name in metrics),
            bound=bound,
            rounds=self.taken,
            **known,
        )

    def _notices(self, warnings: list[str]) -> list[Notice]:
        data = {"files": {}, "warnings": warnings, "details": self.details}
        return [Notice(**notice) for notice in upgraded_result(data, self.job, None, {})["notices"]]  # type: ignore[arg-type]

    def _metrics(self) -> dict[str, float]:
        facts, rounds = self.facts, self.taken
        estimate = self.estimate()
        time_s, flops, size_bytes, count = estimate.value, facts["flops"], facts["bytes"], facts.get("count", {})

        def across_rounds(values: list[float]) -> float | None:
            return geometric_mean([max(value, SHORTEST_S) for value in values]).value if values else None

        metrics = {
            "time_s": time_s,
            "time_lo_s": estimate.lo,
            "time_hi_s": estimate.hi,
            "queue_s": across_rounds([median(each.queue_samples_s) for each in rounds]),
            "device_time_s": None if misses_work(rounds) else across_rounds(self.times_s("device_time_s")),
            "first_call_s": rounds[0].readings.get("first_call_s"),  # later rounds find the compiler's caches warm
            "iters_per_s": 1 / time_s,
            "flops": flops,
            "bytes": size_bytes,
            "gflops": flops / time_s / 1e9 if flops else None,
            "gbps": size_bytes / time_s / 1e9 if size_bytes else None,
            "gbps_per_device": size_bytes / facts["devices"] / time_s / 1e9
            if size_bytes and facts["devices"]
            else None,
            "bus_gbps": bus_bytes / time_s / 1e9 if (bus_bytes := facts.get("bus_bytes")) else None,
            "intensity": flops / size_bytes if flops and size_bytes else None,
            "counted_flops": count.get("flops"),
            "counted_bytes": count.get("bytes"),
            "rel_error": rounds[0].readings.get("rel_error", self.judging.error if facts.get("checked") else None),
            "peak_memory_bytes": facts.get("peak_memory_bytes"),
            "threads_used": facts.get("threads_used"),
            "reference_s": across_rounds([each.readings["reference_s"] for each in rounds]),
            "rounds": len(rounds),
            **facts.get("metrics", {}),
            **self.counts,
        }
        for phase in (phases := rounds[0].phase_samples_s):
            phase_s = across_rounds([median(each.phase_samples_s[phase]) for each in rounds]) or SHORTEST_S
            metrics |= {f"{phase}_s": phase_s, f"{phase}_gbps": (size_bytes or 0) / len(phases) / phase_s / 1e9}
        return {name: value for name, value in metrics.items() if value is not None}

    def _place_under_roof(self, metrics: dict[str, float]) -> str | None:
        if self.job.roofline and self.facts["over_link"]:
            return "link"
        if self.roof is None:
            return None
        self.details["roof"] = field_values(self.roof)
        traffic_bytes = metrics.get("bytes", 0) * (2 if self.job.declared.transfer else 1)  # a copy reads and writes
        cold = self.job.task.cache == "cold"
        count, time_s = self.facts.get("count", {}), metrics["time_s"]
        busy_s = metrics.get("device_time_s") or metrics.get("kernel_time_s") or self.facts.get("cpu_kernel_s")
        seen = Evidence(
            busy=busy_s and busy_s / time_s,
            queueing=metrics["queue_s"] / time_s if self.facts.get("queues") else None,
            launches=1 if self.job.task.mode == "compiled" else count.get("kernels") or self.facts["launches"],
        )
        bound, share = standing(self.roof, metrics.get("flops", 0), traffic_bytes, time_s, cold, seen)
        metrics |= {} if share is None else {"roofline_pct": share}
        return bound


def missed_marks(expect: dict[str, dict[str, float]], metrics: dict[str, float]) -> list[str]:
    return [
        f"{name} is {metrics[name]:.4g}, {'below' if end == 'min' else 'above'} expect.{name}.{end}={mark:g}"
        for name, marks in expect.items()
        for end, mark in marks.items()
        if name in metrics and (metrics[name] < mark if end == "min" else metrics[name] > mark)
    ]
