"""Inspects, copies and waits for the JAX arrays that the user's code made."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from runner.backends.base import Array
from runner.backends.live import LiveArrays
from runner.core.task import device_name
from runner.host import machine

BARRIER = "jit_tensorbench_wait"  # A profile shows `tensorbench_wait` under this name.


@jax.jit
def tensorbench_wait(x: Array) -> Array:
    return x + 1


def waiter_for(devices: Any) -> Callable[[], None]:
    """Returns a function that waits until the devices have finished all their queued work.

    JAX can only wait for an array. But a device works in order, so a tiny addition finishes after everything that was
    queued before it, even work whose result was dropped.
    """
    tokens = [jax.device_put(np.int32(0), device) for device in devices]

    def wait() -> None:
        for token in tokens:
            tensorbench_wait(token).block_until_ready()

    wait()
    return wait


class JaxArrays(LiveArrays):
    """Implements `LiveArrays`, where the methods are documented, for JAX."""

    kind = jax.Array
    queues_on_cpu = True

    def device(self, array: Array) -> str:
        first = min(array.devices(), key=lambda device: device.id)
        return "cpu" if first.platform == "cpu" else device_name(first.platform.replace("gpu", "cuda"), first.id)

    def clone(self, array: Array) -> Array:
        return array.copy()

    def read(self, array: Array) -> np.ndarray:
        host = np.asarray(jax.random.key_data(array) if _is_key(array) else array)
        return host if host.dtype.isbuiltin == 1 else host.astype(np.float32)  # NumPy lacks bfloat16 and float8.

    def shape(self, array: Array) -> tuple[int, ...]:
        return (jax.random.key_data(array) if _is_key(array) else array).shape

    def is_deleted(self, array: Array) -> bool:
        return array.is_deleted()

    def equal(self, first: Array, second: Array) -> bool:
        return bool(jnp.array_equal(first, second))

    def is_plain(self, array: Array) -> bool:
        return type(array).__module__.startswith(("jaxlib.", "jax."))

    def write(self, array: Array, source: Any) -> Array:
        if _is_key(array):
            if isinstance(source, jax.Array):
                return source
            return jax.random.wrap_key_data(source, impl=jax.random.key_impl(array))
        with jax.enable_x64():  # Without this, float64 values would be rounded to float32 on the way.
            new = jnp.array(source, array.dtype)
        # The new array must be committed to a device if the old one was, or the step would be compiled again for it.
        return jax.device_put(new, array.sharding) if array.committed else new

    def widened(self, array: Array) -> Array:
        return array.astype(jnp.complex128 if jnp.iscomplexobj(array) else jnp.float64)

    def allowing_float64(self) -> Any:
        return jax.enable_x64()

    def waiter(self, array: Array) -> Callable[[], None]:
        return waiter_for(array.devices())

    def threads(self) -> int:
        return int(os.environ.get("PJRT_NPROC") or os.environ.get("NPROC") or len(machine.allowed_cpus()))


def _is_key(array: Array) -> bool:
    """Says whether the array holds keys for JAX's random generator, which NumPy cannot read directly."""
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
