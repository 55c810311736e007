"""Moving bytes on JAX, whose arrays cannot be written: a buffer is a holder of one array after another."""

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
    array: Any  # NumPy's, where it is pageable memory beside a GPU, or shared
    sharding: Any  # where JAX's array is; None for NumPy's
    is_on_cpu: bool

    def fill_from(self, source: Buffer) -> None:
        """Within one memory the old array is donated, and so written over. Across a link there is only a new one."""
        if self.sharding is None:
            alias = jax.make_array_from_single_device_arrays(source.array.shape, source.sharding, [source.array])
            self.array = np.asarray(alias)  # the array itself would keep this, and not be fetched again
        elif self.is_on_cpu or source.sharding == self.sharding:
            self.array = _copied(source.array) if self.array is None else _overwritten(self.array, source.array)
        else:
            self.array = jax.device_put(source.array, self.sharding, may_alias=False)

    def read(self) -> np.ndarray:
        """On a CPU, its own memory."""
        if not self.is_on_cpu or self.sharding is None:
            return np.asarray(self.array)
        memory = (ctypes.c_uint8 * self.array.size).from_address(self.array.block_until_ready().unsafe_buffer_pointer())
        memory.owner = self
        return np.frombuffer(memory, np.uint8)
