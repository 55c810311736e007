"""Runs torch's profiler, and reads the traces that it writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from runner.backends.traces import Call, Event, Shape, Trace, temporary_folder

_KERNELS = ("kernel", "gpu_memcpy", "gpu_memset")


def profiled(run: Callable[[], Any], on_cpu: bool) -> Trace:
    activities = [torch.profiler.ProfilerActivity.CPU] if on_cpu else None
    with torch.profiler.profile(activities=activities, record_shapes=True) as profiler:
        run()
    with temporary_folder() as folder:
        profiler.export_chrome_trace(str(path := folder / "trace.json"))
        return read_trace(path.read_bytes())


def read_trace(text: bytes) -> Trace:
    """Parses the JSON of `export_chrome_trace`, whichever machine it was recorded on."""
    trace = Trace.of(text, lambda event: event.get("cat") == "cpu_op", lambda event: event.get("cat") in _KERNELS)
    # A kernel has the same id as the innermost operator that launched it. Some kernels have no operator.
    operators = {_external_id(event): event for event in trace.operators if _external_id(event)}

    def call_of(event: Event) -> Call | None:
        operator = event if event["cat"] == "cpu_op" else operators.get(_external_id(event))
        return None if operator is None else Call(operator["name"], input_shapes(operator))

    return replace(trace, call_of=call_of)


def input_shapes(operator: Event) -> tuple[Shape, ...]:
    """Returns the shapes of an operator's tensors. Numbers, and tensors that have no axis, are left out."""
    return tuple(_shapes_in(operator.get("args", {}).get("Input Dims", [])))


def _shapes_in(arguments: list[Any]) -> Iterator[Shape]:
    for dims in filter(None, arguments):
        if isinstance(dims[0], list):  # This argument is a list of tensors.
            yield from _shapes_in(dims)
        else:
            yield tuple(dims)


def _external_id(event: Event) -> int | None:
    return event.get("args", {}).get("External id")
