"""`workload=operator` measures one call of one of torch's operators. backends/torch/operators/ runs and checks it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from runner.backends.base import Backend
from runner.core.dtypes import FLOATS
from runner.core.errors import Skip, UsageError
from runner.core.operation import Operation
from runner.core.operator_call import TASK_DTYPE, OperatorCall, TensorSpec, parse, stored_elements
from runner.core.task import Task
from runner.workloads.base import BaseWorkload, Context, Footprint

# A suite may come from a stranger. The operators of these namespaces compute on tensors, and those of the others may
# also read files, call Python or open connections.
NAMESPACES = ("aten", "prims", "quantized", "mkldnn", "mkl", "onednn")
_INPUT_OR_OUTPUT = re.compile(r"(^|_)(file|save|load|print)(_|$)", re.IGNORECASE)
LABEL_SHAPES = 2  # A label has at most this many of the call's shapes.


@dataclass(frozen=True)
class Operator(BaseWorkload):
    call: str | None = None

    size_unit = "none"
    headline = "gbps"
    known_passes = ("forward", "backward", "both")

    @classmethod
    def is_complete(cls, options: dict[str, Any]) -> bool:
        return bool(options.get("call"))

    @cached_property
    def _parsed(self) -> OperatorCall:
        return parse(self.call or "")

    @property
    def needs_count(self) -> bool:
        return True

    def validate(self, n: int) -> None:
        if not self.call:
            raise UsageError("needs workload.call, such as workload.call='aten.softmax(float[8,128], -1)'.")
        try:
            name = self._parsed.name
        except UsageError as error:
            raise UsageError(f"cannot use workload.call: {error}") from None
        if _INPUT_OR_OUTPUT.search(name.split(".")[1]):
            raise UsageError(f"refuses {name} in workload.call, because a call may not use files or print.")

    def resolved(self, n: int) -> Operator:
        return replace(self, call=str(self._parsed))

    def default_label(self) -> str:
        """Returns text such as `linear 8×512 2048×512`. A matrix that is stored transposed ends in `.T`."""
        shapes = list(dict.fromkeys(_shape_text(tensor) for tensor in self._parsed.tensors() if tensor.shape))
        lists = [item for item in self._parsed.args[:1] if isinstance(item, tuple) and not self._parsed.tensors()]
        shapes = shapes or ["×".join(map(str, item)) for item in lists]  # as for `zeros`
        name = self._parsed.name.split(".")[1].removeprefix("native_").replace("scaled_dot_product_", "").lstrip("_")
        return " ".join([name, *shapes[:LABEL_SHAPES]]).strip()

    def require_support(self, task: Task) -> None:
        super().require_support(task)
        if task.dtype not in FLOATS:
            raise Skip(f"{task.workload} has no dtype={task.dtype}. Name that type in the call, as in int8[64,64].")

    def footprint(self, task: Task, backend: Backend) -> Footprint:
        """The output is not known beforehand, and is taken to be as large as the largest input."""
        sizes = [_size_bytes(tensor, task) for tensor in self._parsed.tensors()]
        return Footprint(device_bytes=sum(sizes) + max(sizes, default=0))

    def operation(self, task: Task, backend: Backend, context: Context) -> Operation:
        self.validate(task.size)  # A stored sweep that is resumed may come from a stranger too.
        if (namespace := self._parsed.name.partition(".")[0]) not in NAMESPACES:
            remedy = "Call it from a function, with workload=kernel."
            raise Skip(f"{task.workload} runs torch's own tensor operators, and none of {namespace}. {remedy}")
        return backend.operator(self._parsed)


def _shape_text(tensor: TensorSpec) -> str:
    is_transposed = tensor.strides and len(tensor.shape) > 1 and tensor.strides[-2] == 1 < tensor.strides[-1]
    return "×".join(map(str, tensor.shape)) + (".T" if is_transposed else "")


def _size_bytes(tensor: TensorSpec, task: Task) -> int:
    bits = re.search(r"\d+", tensor.dtype)
    item_bytes = task.item_bytes if tensor.dtype == TASK_DTYPE else int(bits[0]) // 8 if bits else 1
    return item_bytes * stored_elements(tensor.shape, tensor.strides)
