"""Holds every use of tinygrad's internals: its graphs, allocator and compiler. pyproject.toml bounds its version."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tinygrad import GlobalCounters, Tensor, codegen, helpers
from tinygrad.device import Buffer
from tinygrad.tensor import all_tensors
from tinygrad.uop.ops import Ops, UOp

PROGRAMS: dict[Any, Any] = getattr(codegen, "to_program_cache", {})  # tinygrad caches its generated kernels here.


def live_tensors() -> list[Tensor]:
    """Returns every tensor that exists in this process."""
    return [tensor for ref in list(all_tensors) if (tensor := ref()) is not None]


def graphs(arrays: list[Tensor]) -> list[UOp]:
    return [array.uop for array in arrays]


def tensors(nodes: list[UOp]) -> list[Tensor]:
    return [Tensor(node) for node in nodes]


def shared_sums(outputs: list[Tensor], gradients: list[Tensor]) -> list[UOp]:
    """Returns the reductions in the outputs' graph that the gradients read directly, and not through another one."""
    sums = {node for node in UOp.sink(*graphs(outputs)).toposort() if node.op is Ops.REDUCE}
    gradient_nodes = UOp.sink(*graphs(gradients)).toposort(gate=lambda node: node not in sums)
    return list(dict.fromkeys(source for node in gradient_nodes for source in node.src if source in sums))


def substituted(arrays: list[Tensor], nodes: list[UOp], replacements: list[Tensor]) -> list[Tensor]:
    """Returns the arrays with each of `nodes` in their graphs replaced by the corresponding tensor."""
    changes = dict(zip(nodes, graphs(replacements), strict=True))
    return tensors(list(UOp.sink(*graphs(arrays)).substitute(changes, walk=True).src))


def has_captured(jit: Any) -> bool:
    """Says whether a TinyJit has recorded its kernels, which it replays from then on."""
    return jit.captured is not None


def has_tensor_cores(device: Any, dtype: Any) -> bool:
    return any(core.dtype_in == dtype for core in device.renderer.tensor_cores)


def allocated(array: Tensor) -> Buffer:
    """Returns the tensor's buffer, and allocates it first if need be."""
    return array.uop.base.buffer.ensure_allocated()


def is_whole_buffer(array: Tensor) -> bool:
    """Says whether the tensor is exactly one buffer, and not a view or a lazy expression."""
    return array.uop.has_buffer_identity()


def upload(buffer: Buffer, data: memoryview) -> None:
    buffer.copy_from(Buffer("PYTHON", buffer.size, buffer.dtype, opaque=data))


def kept_bytes(device: Any) -> int:
    """Returns the size of the freed buffers that the device's allocator keeps for reuse."""
    return sum(key[0] * len(kept) for key, kept in getattr(device.allocator, "cache", {}).items())


def peak_allocated_bytes(run: Callable[[], Any], device: str) -> int:
    """Calls `run`, and returns the peak memory that buffers held meanwhile, beyond what they held before."""
    allocate, used = Buffer.allocate, [GlobalCounters.mem_used_per_device[device]]

    def allocate_and_record(*args: Any, **kwargs: Any) -> Buffer:
        buffer = allocate(*args, **kwargs)
        used.append(GlobalCounters.mem_used_per_device[device])
        return buffer

    Buffer.allocate = allocate_and_record
    try:
        run()
    finally:
        Buffer.allocate = allocate
    return max(used) - used[0]


def close_disk_cache() -> None:
    if getattr(helpers, "_db_connection", None) is not None:
        helpers._db_connection.close()
        helpers._db_connection = None
