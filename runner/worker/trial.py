"""One task in one process: set up, warm up, time, and only then check."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from statistics import median
from typing import Any, cast

import numpy

from runner.backends.base import Backend
from runner.core.errors import Uncheckable
from runner.core.inputs import constant
from runner.core.nesting import leaves
from runner.core.result import Round
from runner.core.task import Job, field_values
from runner.core.units import clock_time
from runner.host import machine, nvml
from runner.host.cpu_sensors import CpuSensors
from runner.host.environment import describe_machine
from runner.worker import sampling, speed_reference
from runner.worker.checking.recorder import OutputRecorder
from runner.worker.checking.replay import unseen_cost_s
from runner.worker.device_time import device_time_s
from runner.worker.endurance import Endurance
from runner.worker.facts import Facts
from runner.worker.memory import HostPeak, Peak, require_room
from runner.worker.profiling import profile
from runner.worker.timer import Block, Timer
from runner.workloads.base import BaseWorkload, Context
from runner.workloads.user.base import UserOperation

CAPTURE_CALLS = 2  # TinyJit and CUDA graphs record in their second call and replay from the third
DEVICE_SAMPLES = 5
RUN_IN = sampling.RunIn()  # of this process, which several tasks may share


class Trial:
    """`first` marks a task's first round, which also checks a computation and fills in `facts`.

    If it is `judged`, the outputs of the user's code are kept for another process to check.
    """

    def __init__(
        self,
        job: Job,
        workload: BaseWorkload,
        backend: Backend,
        context: Context,
        first: bool,
        facts: Facts,
        judged: bool = False,
    ) -> None:
        self.task, self.measure = job.task, job.measure
        self.workload, self.backend, self.first, self.facts = workload, backend, first, facts
        self.warm_blocks: list[Block] = []
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.faults: list[str] = []  # those of the warnings that are about the hardware
        self._profiles = job.profile and first and not job.declared.processes
        self._device_times: list[float | None] = []
        facts.update({"metrics": {}, "details": {}, "queues": backend.live.queues_on_cpu or not backend.on_cpu})
        self.load = machine.Load()
        self._warmup = 0
        self._unseen = first
        self._gpu = nvml.Gpu(backend.index, backend.device_uuid()) if backend.kind == "cuda" else None
        if first:
            self._describe()
        workload.require_support(self.task)
        if first:
            free_bytes = (self._gpu and self._gpu.free_bytes()) or backend.free_bytes()
            require_room(workload.footprint(self.task, backend), self.task.device, free_bytes)
        self.readings = {"reference_s": speed_reference.reference_s()}
        evict = self._evictor() if self.task.cache == "cold" else None
        self._peak = self._start_peak() if first else None
        self.operation = workload.operation(self.task, backend, context)
        backend.settle()
        self.timer = Timer(self.operation, self.task.sync == "each", evict)
        self.recorder: OutputRecorder | None = None
        if isinstance(self.operation, UserOperation):
            with self._peak.excluding() if self._peak else contextlib.nullcontext():
                self.recorder = OutputRecorder(self.operation, backend, self.timer, judged, self.measure.time / 8)
            self._unseen = first or judged or self.operation.inputs is not None
        self._note_operation()
        if self.task.mode == "compiled":
            self._compile()
        if self._peak:
            self._peak.restart()

    def warm_up(self, calls: int | None, runs_in: bool = False) -> None:
        """`calls` is what the first round found a slow operation to need. Rivals that take turns need no `runs_in`."""
        calls = (
            1 if self.operation.after_iteration else self.measure.warmup if self.measure.warmup is not None else calls
        )
        # Counters ride on these calls, so that `measure.warmup` and `measure.iters` stay exact. Memory is best
        # counted in the second, since the first allocates what is kept.
        riders = [self._count, self._look_inside] if self.first and not self.workload.transfer else [None]
        RUN_IN.watch()
        self.warm_blocks = warm = [self._ridden(rider) for rider in riders[:calls]]
        if calls is None and not sampling.is_slow_and_settled(warm, self.measure.time):
            self.warm_blocks = warm[:-1] + sampling.warm_up(self.timer, self.measure.time, warm[-1])
        elif calls and calls > len(warm):
            warm.append(self.timer.block(calls - len(warm)))
        if runs_in and self.measure.warmup is None and self.backend.on_cpu and self.task.threads > 1:
            self.warm_blocks += RUN_IN.blocks(self.timer, self.measure.time, self.warm_blocks)
        self._warmup = sum(block.iters for block in self.warm_blocks)
        if self.operation.reset_output:
            self.operation.reset_output()
        self._usage_before = self.timer.usage()

    def take(self) -> list[Block]:
        blocks = [self.block(1)] if self._unseen else []
        if self.measure.iters is not None:
            return blocks + sampling.take_exactly(self.timer, self.measure.iters - len(blocks))
        last = next(reversed(self.warm_blocks + blocks), None)
        adapts, queues = self.measure.warmup is None, self.facts["queues"]
        kept, discarded = sampling.take_for(self.timer, self.measure.time, blocks, last, adapts, queues)
        self.warm_blocks += discarded
        self._warmup += sum(block.iters for block in discarded)
        return kept

    def endure(self, duration_s: float, goes_on: Callable[[float], bool]) -> list[Block]:
        if self.recorder:
            self.recorder.every_s = math.inf
        sensors = self._gpu or (CpuSensors() if self.backend.on_cpu else None)
        run = Endurance(self.timer, duration_s, sensors, self._recheck, goes_on)
        self.facts["details"]["timeline"] = run.timeline
        first = self.block(1)
        self._read_peak()  # before the checks add theirs
        blocks = run.run(first)
        self.facts["metrics"] |= run.metrics()
        if run.elapsed_s < duration_s:
            self.facts["details"]["stopped_after_s"] = run.elapsed_s
            self.warnings.append(
                f"it was stopped after {clock_time(run.elapsed_s)} of {clock_time(duration_s)}. "
                "`resume` starts it again."
            )
        return blocks

    def _read_peak(self) -> None:
        if self._peak:
            self.facts["peak_memory_bytes"], self._peak = self._peak.peak_bytes(), None

    def _recheck(self) -> None:
        if self.recorder:
            self.recorder.look()
        elif check := self.operation.recheck or self.operation.check:
            with contextlib.suppress(Uncheckable):
                check(self.timer.output)

    def time_device(self, last: Block, samples: int = 1) -> None:
        self._device_times.append(device_time_s(self.backend, self.timer, last, samples))

    def conclude(self, blocks: list[Block], company: int = 1) -> Round:
        """`company` is how many of our processes are on the device."""
        faults, system_s, user_s = (b - a for a, b in zip(self._usage_before, self.timer.usage(), strict=True))
        self.readings.update(page_faults=faults, system_s=system_s, user_s=user_s, **self.load.readings)
        self.readings["waits"] = max(len(self.operation.phases), 1) if self.timer.wait_each else 1 / blocks[-1].iters
        if self._gpu:
            self.faults += self._gpu.faults()
            self.warnings += [*self.faults, *self._gpu.intruders(company)]
            self.notes += filter(None, [self._gpu.note()])
        self._read_peak()
        if self.recorder:
            self.recorder.look()
        if not self._device_times:
            self.time_device(blocks[-1], DEVICE_SAMPLES if blocks[-1].each_s < self.measure.time else 1)
        if all(self._device_times):
            self.readings["device_time_s"] = median(filter(None, self._device_times))
        if self.operation.check and (self.first or self.workload.transfer):
            output, self.timer.output = self.timer.output, None
            try:
                if (error := self.operation.check(output)) is not None:
                    self.readings["rel_error"] = error
                self.facts["checked"] = True
            except Uncheckable as why:
                self.operation.warnings.append(str(why))
        if self.recorder:
            self._cross_examine(self.recorder)
        if self._profiles:
            self.warnings += filter(None, [profile(self.backend, self.timer, blocks[-1].each_s, self.facts)])
        if self.first and self.recorder:
            self.facts["doubts"] = self.recorder.doubts()
        self._note_operation()
        if self.first and self.backend.on_cpu:
            self.facts["threads_used"] = self.backend.threads_used(self.workload.has_matmul(self.task.size))
        return sampling.as_round(blocks, self._warmup, self.readings)

    def _cross_examine(self, recorder: OutputRecorder) -> None:
        if self.first:
            recorder.look_closely()
        recorder.check_inputs()
        if self.first and (inputs := recorder.inputs):
            live, output = self.backend.live, recorder.kept["first"]
            sizes = [
                live.size_bytes(each)
                for each in (*inputs.arrays, *filter(self.backend.is_array, leaves(self.timer.output)))
            ]
            self.operation.bytes = (
                sum(sizes) + sum(each.nbytes for each in output.written) + recorder.operation.held_bytes
            )
            self.facts["unseen_s"] = unseen_cost_s(recorder, self.operation.warnings)

    def _start_peak(self) -> Peak:
        # A framework's own count leaves its compiler out, but covers one device, and a transfer has two ends.
        if self.backend.on_cpu and (self.workload.transfer or not self.backend.counts_cpu_memory):
            return HostPeak()
        self.backend.settle()
        return Peak(self.backend.peak_bytes)

    def block(self, iters: int) -> Block:
        block = self.timer.block(iters)
        if self._unseen and self.operation.inspect_first:
            self.operation.inspect_first(self.timer.output)
        self._unseen = False
        return block

    def _ridden(self, rider: Callable[[Callable[[], None]], None] | None) -> Block:
        """One iteration, which the rider is given to call."""
        run, outputs = self.operation.run, []

        def ridden() -> Any:
            assert rider
            rider(lambda: outputs.append(run()))
            return outputs.pop()

        self.operation.run = ridden if rider else run
        try:
            return self.block(1)
        finally:
            self.operation.run = run

    def _count(self, call: Callable[[], None]) -> None:
        if count := self.backend.count(call):
            self.facts["count"] = field_values(count)

    def _look_inside(self, call: Callable[[], None]) -> None:
        def timed() -> None:
            self.facts["cpu_kernel_s"] = self.backend.cpu_kernel_s(call)

        if (found := self.backend.tensor_bytes(timed)) is not None:
            self.facts["metrics"]["tensor_memory_bytes"] = found
        if "cpu_kernel_s" not in self.facts:
            timed()

    def _compile(self) -> None:
        with self._peak.excluding() if self._peak else contextlib.nullcontext():
            self.readings["first_call_s"] = self.block(1).timed_s
            self.timer.block(CAPTURE_CALLS)
            self.timer.output = None
        self.backend.forbid_compiling()

    def _evictor(self) -> Callable[[], None]:
        """Reads twice the cache's size with the framework's own threads. Writing would leave lines to be flushed."""
        filler = self.backend.array(constant(1, (self.backend.cache_bytes() // 2,), "float32"))
        read = self.backend.eager(lambda: filler.sum())

        def evict() -> None:
            read()
            self.backend.wait()

        evict()
        return evict

    def _describe(self) -> None:
        environment = describe_machine()
        device = self.backend.describe_device() | (self._gpu.describe() if self._gpu else {})
        if self.backend.on_cpu:
            device = {"name": environment["cpu"], "memory_bytes": environment["memory_bytes"]}
        versions = {"numpy": numpy.__version__, **self.backend.versions()}
        self.facts["environment"] = environment | {"threads": self.task.threads, "versions": versions, "device": device}
        self.facts["cache_bytes"] = self.backend.cache_bytes()

    def _note_operation(self) -> None:
        names = (
            "flops",
            "bytes",
            "bus_bytes",
            "launches",
            "devices",
            "over_link",
            "asynchronous",
            "mechanism",
            "warnings",
        )
        self.facts.update(cast(Facts, {name: getattr(self.operation, name) for name in names}))
        self.facts["warnings"] = [*self.operation.warnings, *(notice.text for notice in self.operation.notices)]
