"""Do published models work as they are, and what does measuring one cost beside the user's own script?"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import PEERS, TENSORBENCH, Bench, Row, in_turns, ratio_row
from runner.core.task import Measure, Task
from runner.engine.processes.template import worker_variables
from runner.host.machine import usable_cores

PUBLISHED = Path(__file__).with_name("published.py")
MODULE = ("workload=module", f"workload.module={PUBLISHED}:model", f"workload.inputs={PUBLISHED}:inputs")
QUIET = ("framework=torch", "roofline=false", "tracking.enabled=false")
ALL = "minilm,distilgpt2,t5,smollm2,resnet18,vit,whisper"
BATCH = 8


def published(bench: Bench) -> Iterator[Row]:
    sweeps = {
        "forward in float32": (ALL, "dtype=float32"),
        "forward in bfloat16": (ALL, "dtype=bfloat16"),
        "`passes=train` in float32": (ALL, "passes=train"),
        "compiled": ("minilm,distilgpt2,resnet18", "mode=compiled"),
    }
    for what, (names, override) in sweeps.items():
        overrides = (*MODULE, f"workload.args.name={names}", override, "size=1", "measure.rounds=1", *QUIET)
        bench.run(TENSORBENCH, *overrides, "timeout=900", statuses=(0, 1))
        results = json.loads(bench.run(TENSORBENCH, "export"))
        faults = [_fault(result) for result in results if not _works(result)]
        figures = "; ".join([f"{len(results) - len(faults)} of {len(results)}", *faults])
        yield Row(f"published models that are ok and checked, {what}", figures, "all", not faults)


def _works(result: dict[str, Any]) -> bool:
    is_as_labelled = result["task"]["mode"] == "eager" or result["details"].get("graphs")
    return bool(result["status"] == "ok" and result["checked"] and is_as_labelled)


def _fault(result: dict[str, Any]) -> str:
    name = result["task"]["options"]["args"]["name"]
    return f"{name} is {result['status']}: {result['reason'] or result['warnings']}"


def cost(bench: Bench) -> Iterator[Row]:
    # Both sides get the allocator settings of a worker, which change a model's time by themselves.
    bench.env |= worker_variables(Task("module", "torch", "cpu", BATCH, threads=usable_cores()))
    yield from _cost_of(bench, "MiniLM forward", "minilm", "forward")
    yield from _cost_of(bench, "a ResNet-18 training step", "resnet18", "train")


def _cost_of(bench: Bench, what: str, name: str, passes: str) -> Iterator[Row]:
    task = (*MODULE, f"workload.args.name={name}", f"passes={passes}", f"size={BATCH}", "device=cpu", *QUIET)
    script = (sys.executable, PEERS / "plain_model.py", PUBLISHED.parent, name, passes, BATCH)
    bench.run(*script, 1, 0)  # this downloads the weights

    def our_time_s() -> float:
        bench.run(TENSORBENCH, *task, "check=none", "measure.rounds=1", "measure.time=2")
        return json.loads(bench.run(TENSORBENCH, "export"))[0]["metrics"]["time_s"]

    ours, theirs = in_turns(5, our_time_s, lambda: float(bench.run(*script, 1, 2)))
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    measured = f"{median(ratios) - 1:+.1%} ({min(ratios) - 1:+.1%} to {max(ratios) - 1:+.1%} in {len(ratios)} pairs)"
    yield Row(f"{what}: reported time, beside a plain script's", measured, "within 5%", abs(median(ratios) - 1) <= 0.05)
    for check, rounds, most in (("none", 1, 1.3), ("standard", 3, 2.5)):
        ours = partial(bench.wall_s, TENSORBENCH, *task, f"check={check}", f"measure.rounds={rounds}")
        plain = partial(bench.wall_s, *script, rounds, Measure.time)
        yield ratio_row(
            f"{what}: wall time with `check={check} measure.rounds={rounds}`", *in_turns(3, ours, plain), most
        )
