"""Writes a GPU's trace of any size, in the layout of torch's profiler.

It has no Python stacks, so most of its events are operators, which cost the most to read. The batch changes with
each step, as it does in a server.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LAYERS, WIDTH, KERNEL_US, LAYER_US = 200, 512, 7, 50
KERNELS_S = LAYERS * KERNEL_US / 1e6  # in each step


def write_trace(path: Path, size_bytes: int) -> None:
    with path.open("w") as file:
        file.write('{"deviceProperties": [{"id": 0, "name": "synthetic"}], "traceEvents": [\n')
        step = written_bytes = 0
        while written_bytes < size_bytes:
            written_bytes += file.write("".join(f"{json.dumps(event)},\n" for event in _step(step)))
            step += 1
        file.write('{"ph": "i", "name": "Record Window End"}]}\n')


def _step(number: int) -> Iterator[dict[str, Any]]:
    x, weight, bias = [1 + number % 200, WIDTH], [WIDTH, WIDTH], [WIDTH]
    yield _span("user_annotation", f"ProfilerStep#{number}", number * LAYERS * LAYER_US, LAYERS * LAYER_US, {})
    for layer in range(number * LAYERS, (number + 1) * LAYERS):
        start, linked = layer * LAYER_US, {"External id": 4 * layer + 4, "correlation": layer + 1}
        yield _operator("linear", start + 1, 40, 4 * layer + 1, [x, weight, bias])
        yield _operator("t", start + 2, 5, 4 * layer + 2, [weight])
        yield _operator("transpose", start + 3, 3, 4 * layer + 3, [weight], "0", "1")
        yield _operator("addmm", start + 10, 25, 4 * layer + 4, [bias, x, weight], "1", "1")
        yield _span("cuda_runtime", "cudaLaunchKernel", start + 20, 5, linked)
        yield _span("kernel", "gemm", start + 30, KERNEL_US, linked) | {"pid": 0, "tid": 7}


def _operator(name: str, start: int, length: int, external_id: int, shapes: list[list[int]], *numbers: str) -> Any:
    args = {
        "External id": external_id,
        "Concrete Inputs": [""] * len(shapes) + list(numbers),
        "Input type": ["c10::BFloat16"] * len(shapes) + ["Scalar"] * len(numbers),
        "Input Strides": [[WIDTH, 1][-len(shape) :] for shape in shapes] + [[]] * len(numbers),
        "Input Dims": shapes + [[]] * len(numbers),
    }
    return _span("cpu_op", f"aten::{name}", start, length, args)


def _span(category: str, name: str, start: int, length: int, args: dict[str, Any]) -> dict[str, Any]:
    times = {"ts": 1419247333430.125 + start, "dur": float(length)}
    return {"ph": "X", "cat": category, "name": name, "pid": 100, "tid": 100, **times, "args": args}
