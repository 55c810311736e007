"""All that is used of the inside of tinygrad's tensors, allocator and compiler. pyproject.toml bounds its version."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tinygrad import GlobalCounters, Tensor, codegen, helpers
from tinygrad.device import Buffer
from tinygrad.tensor import all_tensors
from tinygrad.uop.ops import Ops, UOp

PROGRAMS: dict[Any, Any] = getattr(codegen, "to_program_cache", {})  # the kernels that have been generated


def live_tensors() -> list[Tensor]:
    return [tensor for ref in list(all_tensors) if (tensor := ref()) is not None]


def graphs(arrays: list[Tensor]) -> list[UOp]:
    return [each.uop for each in arrays]


def tensors(nodes: list[UOp]) -> list[Tensor]:
    return [Tensor(each) for each in nodes]


def shared_sums(outputs: list[Tensor], gradients: list[Tensor]) -> list[UOp]:
    """The reductions in the outputs' graph that the gradients read, other than through another of them."""
    sums = {node for node in UOp.sink(*graphs(outputs)).toposort() if node.op is Ops.REDUCE}
    above = UOp.sink(*graphs(gradients)).toposort(gate=lambda node: node not in sums)
    return list(dict.fromkeys(source for node in above for source in node.src if source in sums))


def substituted(arrays: list[Tensor], nodes: list[UOp], others: list[Tensor]) -> list[Tensor]:
    changes = dict(zip(nodes, graphs(others), strict=True))
    return tensors(list(UOp.sink(*graphs(arrays)).substitute(changes, walk=True).src))


def has_tensor_cores(device: Any, dtype: Any) -> bool:
    return any(each.dtype_in == dtype for each in device.renderer.tensor_cores)


def allocated(array: Tensor) -> Buffer:
    return array.uop.base.buffer.ensure_allocated()


def is_whole_buffer(array: Tensor) -> bool:
    return array.uop.has_buffer_identity()


def upload(buffer: Buffer, data: memoryview) -> None:
    buffer.copy_from(Buffer("PYTHON", buffer.size, buffer.dtype, opaque=data))


def kept_bytes(device: Any) -> int:
    """Of the freed buffers that its allocator keeps for reuse."""
    return sum(key[0] * len(kept) for key, kept in getattr(device.allocator, "cache", {}).items())


def most_allocated(run: Callable[[], Any], device: str) -> int:
    """Calls `run`, and gives the most bytes that buffers held meanwhile, beyond those that they did before."""
    allocate, used = Buffer.allocate, [GlobalCounters.mem_used_per_device[device]]

    def watched(*args: Any, **kwargs: Any) -> Buffer:
        buffer = allocate(*args, **kwargs)
        used.append(GlobalCounters.mem_used_per_device[device])
        return buffer

    Buffer.allocate = watched
    try:
        run()
    finally:
        Buffer.allocate = allocate
    return max(used) - used[0]


def close_disk_cache() -> None:
    if getattr(helpers, "_db_connection", None) is not None:
        helpers._db_connection.close()
        helpers._db_connection = None
