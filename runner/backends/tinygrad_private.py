"""All that is used of the inside of tinygrad's tensors, allocator and compiler. pyproject.toml bounds its version."""

from __future__ import annotations

from typing import Any

from tinygrad import Tensor, codegen, helpers
from tinygrad.device import Buffer
from tinygrad.tensor import all_tensors

PROGRAMS: dict[Any, Any] = getattr(codegen, "to_program_cache", {})  # the kernels that have been generated


def live_tensors() -> list[Tensor]:
    return [tensor for ref in list(all_tensors) if (tensor := ref()) is not None]


def allocated(array: Tensor) -> Buffer:
    return array.uop.base.buffer.ensure_allocated()


def is_whole_buffer(array: Tensor) -> bool:
    return array.uop.has_buffer_identity()


def upload(buffer: Buffer, data: memoryview) -> None:
    buffer.copy_from(Buffer("PYTHON", buffer.size, buffer.dtype, opaque=data))


def kept_bytes(device: Any) -> int:
    """Of the freed buffers that its allocator keeps for reuse."""
    return sum(key[0] * len(kept) for key, kept in getattr(device.allocator, "cache", {}).items())


def close_disk_cache() -> None:
    if getattr(helpers, "_db_connection", None) is not None:
        helpers._db_connection.close()
        helpers._db_connection = None
