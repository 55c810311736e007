from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from runner.backends.base import Array, Backend
from runner.measurement.checking import check_bytes
from runner.measurement.inputs import random_bytes
from runner.measurement.memory import Footprint
from runner.measurement.operation import Operation
from runner.task import Task
from runner.workloads.base import BaseWorkload, Setting


@dataclass(frozen=True)
class Offload(BaseWorkload):
    """n bytes from the device to the host and back, by the framework's asynchronous path."""

    size_unit = "bytes"
    transfer = True
    headline = "gbps"

    def must_wait_each(self) -> bool:
        return True

    def footprint(self, task: Task, backend: Backend) -> Footprint:
        return Footprint(task.size, 2 * task.size, staging_bytes=task.size)

    def operation(self, task: Task, backend: Backend, setting: Setting) -> Operation:
        content = random_bytes("source", task.size, task.seed)
        source, path = backend.array(content), backend.offloader(task.size)
        held: dict[str, Array] = {}

        def offload() -> None:
            held.clear()
            held["offloaded"] = path.offload(source)

        def reload() -> None:
            held["reloaded"] = path.reload(held["offloaded"])

        def round_trip() -> None:
            offload()
            path.wait()
            reload()

        def check(output: Any) -> None:
            for name, buffer in held.items():
                check_bytes(backend.to_numpy(buffer), content, f"the {name} buffer")

        return Operation(
            round_trip,
            path.wait,
            check,
            phases={"offload": offload, "reload": reload},
            flops=0,
            launches=2,
            bytes=2 * task.size,
            over_link=not backend.on_cpu,
            asynchronous=path.synchronous is None,
            has_device_time=path.has_device_time,
            mechanism=path.mechanism,
            warnings=[f"the offload is synchronous: {path.synchronous}."] if path.synchronous else [],
        )
