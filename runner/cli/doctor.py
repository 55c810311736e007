"""Says which frameworks and devices work here, why the others do not, and what would spoil a measurement."""

from __future__ import annotations

import json
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from runner.backends.catalog import frameworks
from runner.cli.arguments import Parser
from runner.core.messages import printable, say
from runner.core.task import Job, Measure, Task, device_name
from runner.core.units import byte_size
from runner.engine import locks
from runner.engine.autodetect import Autodetect
from runner.engine.processes.pool import Pool
from runner.engine.processes.worker import TaskEnded
from runner.engine.roofline import WORKLOADS
from runner.host import machine
from runner.host.environment import describe_machine
from runner.render.columns import Column, markdown_table
from runner.render.text import escaped
from runner.worker.protocol import RunRound


def parser() -> Parser:
    parser = Parser("doctor", __doc__)
    parser.add_argument("--python", metavar="PATH", help="examine another interpreter's frameworks")
    parser.add_format()
    return parser


def main(argv: list[str]) -> int:
    given = parser().parse(argv)
    facts = describe_machine()
    memory = f"{byte_size(machine.available_memory_bytes())} of {byte_size(facts['memory_bytes'])} available"
    cache = byte_size(machine.last_level_cache_bytes())
    about = f"{facts['cpu']}, {facts['cores']} cores, {cache} cache, {memory}, {facts['os']}"
    is_live = given.format == "table"  # each row is then printed as soon as it is known
    if is_live:
        print(f"{about}\n")
    spoilers = list(_spoilers(given.output_dir))  # this comes before our own work makes the machine busy
    task = Task("mm", "", "cpu", 64, threads=facts["cores"], python=given.python)
    brief = Job(task, WORKLOADS["mm"], "", measure=Measure(iters=1, warmup=0), timeout=120)
    jobs = [replace(brief, backend_class=f.target, task=replace(task, framework=f.name)) for f in frameworks()]
    rows = []
    with locks.holding(jobs, "tensorbench doctor", say), Pool() as pool:
        pool.load(jobs)
        for job in jobs:
            for device, ok, text in _examine(pool, job):
                rows.append({"framework": job.task.framework, "device": device, "works": ok, "about": text})
                if is_live:
                    line = f"{job.task.framework:<9} {device:<8} {'ok' if ok else 'no':<3} {text}"
                    print(printable(line), flush=True)
    if given.format == "json":
        print(json.dumps({"machine": facts, "devices": rows, "spoilers": spoilers}, indent=2))
    else:
        if not is_live:
            columns = [Column(name, [str(row[name]) for row in rows]) for name in rows[0]]
            print(f"{escaped(about)}\n\n{markdown_table(columns)}")
        heading = "What would spoil a measurement:" if spoilers else "Nothing was found that would spoil a measurement."
        print(f"\n{heading}")
        for text in spoilers:
            print(f"- {printable(text) if is_live else escaped(text)}")
    return 0 if any(row["works"] for row in rows) else 1


def _examine(pool: Pool, job: Job) -> Iterator[tuple[str, bool, str]]:
    """Yields each device of the job's framework, whether a small matmul on it comes out right, and a description."""
    try:
        devices = Autodetect(pool).devices(job)
    except TaskEnded as ended:
        yield "", False, ended.reason
        return
    for kind, count in sorted(devices.counts.items(), key=lambda item: not item[1]):
        if not count:
            yield kind, False, f"none found. {devices.remedies[kind]}"
        for device in (device_name(kind, index) for index in range(count)):
            try:
                report = pool.ask(RunRound(replace(job, task=replace(job.task, device=device)), first=True))
            except TaskEnded as ended:
                yield device, False, f"{ended.status}: {ended.reason}"
                continue
            hardware, version = report.environment["device"], report.environment["versions"].get(job.task.framework)
            driver = f"driver {hardware['driver']}" if hardware.get("driver") else None
            chosen = "chosen by device=auto" if device == devices.best else None
            parts = [f"version {version or 'unknown'}", hardware.get("name"), driver, chosen]
            yield device, True, ", ".join(filter(None, parts))


def _spoilers(output_dir: Path) -> Iterator[str]:
    cores, quota, before = len(machine.allowed_cpus()), machine.cpu_quota(), machine.busy_cpu_s()
    time.sleep(0.5)
    if (busy := (machine.busy_cpu_s() - before) / 0.5) > max(0.3, cores / 20):
        yield f"The machine is busy: other processes use {busy:.1f} of its {cores} cores. Stop them."
    if quota is not None and quota < cores:
        yield (
            f"The container may use {quota:g} of the {cores} cores that it sees. "
            f"Keep threads at {machine.usable_cores()} or below."
        )
    cpu = Path("/sys/devices/system/cpu")
    if (governor := machine.read(cpu / "cpu0/cpufreq/scaling_governor").strip()) not in ("", "performance"):
        yield f"The CPU's clock follows the load (governor {governor}). Run `cpupower frequency-set -g performance`."
    if machine.read(cpu / "intel_pstate/no_turbo").strip() == "0" or machine.read(cpu / "cpufreq/boost").strip() == "1":
        yield "Turbo boost is on, so speed depends on temperature. Turn it off for figures that repeat."
    if any(machine.read(path).strip() == "Discharging" for path in Path("/sys/class/power_supply").glob("*/status")):
        yield "The machine is on its battery. Plug it in."
    if " hypervisor" in machine.read(machine.PROC / "cpuinfo"):
        yield (
            "This is a virtual machine, whose neighbours can change its speed. "
            "Decide small differences with `tensorbench ab`."
        )
    memory = machine.kib_fields(machine.PROC / "meminfo")
    if (swapped := memory.get("SwapTotal", 0) - memory.get("SwapFree", 0)) > memory.get("MemAvailable", 2**60):
        yield f"Memory is short, with {byte_size(swapped)} in swap. Close other programs."
    if Path("/dev/shm").is_dir() and (free := shutil.disk_usage("/dev/shm").free) < 2**30:
        yield f"/dev/shm has {byte_size(free)} free, so larger copies with workload.route=shm are skipped. Enlarge it."
    for name in ("CUDA_LAUNCH_BLOCKING", "ASCEND_LAUNCH_BLOCKING", "DEBUG", "NOOPT", "PYTHONTRACEMALLOC"):
        if os.environ.get(name, "0") not in ("", "0"):
            yield f"{name}={os.environ[name]} is set, which slows a framework down. Unset it."
    existing = next(path for path in (output_dir.absolute(), *output_dir.absolute().parents) if path.exists())
    if not os.access(existing, os.W_OK):
        yield f"{existing} cannot be written, so no sweep can be stored. Set output_dir."
