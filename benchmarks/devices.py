"""What a sweep costs on an accelerator, and what other timers say there. A part yields nothing without its device."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator

from benchmarks.harness import PEERS, TENSORBENCH, Bench, Row
from benchmarks.sweeps import KB, LIGHT, MB, beside_the_app, write_suite
from runner.core.units import duration

GPU_BYTES = [512 * KB * 2**power for power in range(10)]
GPU = {"mm": [64, 128, 256, 512, 768, 1024, 1536, 2048, 3072, 4096], "pw": GPU_BYTES, "copy": GPU_BYTES}
TIMED = [("pw", 4 * KB), ("pw", 4 * MB), ("pw", 64 * MB), ("pw", 1024 * MB), ("mm", 512), ("mm", 2048), ("mm", 8192)]

# Each process that opens the device imports its runtime, once.
COUNTING = """import sys
def note(event, arguments):
    if event == "ctypes.dlopen" and "OpenCL" in str(arguments[0]):
        open({file!r}, "a").write(".")
sys.addaudithook(note)
"""


def contexts(bench: Bench) -> Iterator[Row]:
    if _has(bench, "tinygrad", "opencl"):
        counted = bench.folder / "contexts"
        (bench.folder / "sitecustomize.py").write_text(COUNTING.format(file=str(counted)))
        device = ("framework=tinygrad", "device=opencl", f"env.PYTHONPATH={bench.folder}", "tracking.enabled=false")
        bench.run(TENSORBENCH, *write_suite(bench, LIGHT), *device, "measure.rounds=5", "measure.time=0.04")
        count = len(counted.read_text())
        yield Row("contexts opened by 30 tasks of 5 rounds, on OpenCL", str(count), "at most 15", 0 < count <= 15)


def gpu(bench: Bench) -> Iterator[Row]:
    """It needs `pip install cuda-bench triton`. nvbench batches hot calls; for cold ones both flush the cache."""
    if not _has(bench, "torch", "cuda"):
        return
    yield beside_the_app(bench, "30 tasks on a GPU", GPU, repeats=3, most=1.0, device="cuda")
    for workload, size in TIMED:
        point = (f"workload={workload}", f"size={size}{'B' * (workload == 'pw')}", "framework=torch", "device=cuda")
        hot, cold = (each["metrics"] for each in bench.results(*point, "profile=true", "measure.cache=hot,cold"))
        theirs = json.loads(bench.run(sys.executable, PEERS / "gpu_timers.py", workload, size).splitlines()[-1])
        times = {name: hot.get(name) for name in ("time_s", "device_time_s", "kernel_time_s")}
        times |= {"nvbench": theirs["batch"], "cold, device_time_s": cold.get("device_time_s")}
        times |= {"nvbench cold": theirs["cold"], "do_bench": theirs["do_bench"]}
        measured = "; ".join(f"{name} {duration(value) if value else 'none'}" for name, value in times.items())
        is_close = abs(hot["time_s"] / theirs["batch"] - 1) <= 0.1
        yield Row(f"{workload} {size} on a GPU", measured, "time_s within 10% of nvbench", is_close)


def _has(bench: Bench, framework: str, device: str) -> bool:
    brief = (f"framework={framework}", f"device={device}", "size=8", "measure.rounds=1", "roofline=false")
    output = bench.run(TENSORBENCH, *brief, "tracking.enabled=false", "--format", "json", statuses=(0, 1))
    if (result := json.loads(output)[0])["status"] == "skipped":
        print(f"left out: {result['reason']}", file=sys.stderr)
    return result["status"] != "skipped"
