"""Provides the buffers that transfers copy between on JAX."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np


@partial(jax.jit, donate_argnums=0, keep_unused=True)
def _overwritten(destination: Any, source: Any) -> Any:
    return jax.lax.dynamic_update_slice(destination, source, (0,))


_copied = jax.jit(jax.numpy.copy)


@dataclass(eq=False)
class Buffer:
    """Imitates writable memory. JAX's arrays are immutable, so every copy into a buffer replaces its array."""

    array: Any  # This is a NumPy array for shared memory, and for pageable host memory when the task is on a GPU.
    sharding: Any  # This says where a JAX array lives, and is None for a NumPy array.
    is_on_cpu: bool

    def fill_from(self, source: Buffer) -> None:
        """Queues a copy from `source`.

        Within one memory the old array is donated to the copy, which overwrites it. Between two memories JAX can only
        make a new array.
        """
        if self.sharding is None:
            # A JAX array caches its copy on the host. A new alias has none, so the bytes are really fetched each time.
            alias = jax.make_array_from_single_device_arrays(source.array.shape, source.sharding, [source.array])
            self.array = np.asarray(alias)
        elif self.is_on_cpu or source.sharding == self.sharding:
            self.array = _copied(source.array) if self.array is None else _overwritten(self.array, source.array)
        else:
            self.array = jax.device_put(source.array, self.sharding, may_alias=False)

    def read(self) -> np.ndarray:
        """Returns the bytes as a NumPy array. On a CPU that is a writable view of the buffer's own memory."""
        if not self.is_on_cpu or self.sharding is None:
            return np.asarray(self.array)
        memory = (ctypes.c_uint8 * self.array.size).from_address(self.array.block_until_ready().unsafe_buffer_pointer())
        memory.owner = self  # This keeps the buffer alive.
        return np.frombuffer(memory, np.uint8)
