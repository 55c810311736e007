"""Paddle's own offloading, on CUDA and Kunlun."""

from __future__ import annotations

from typing import Any

from paddle.incubate.tensor import manipulation

from runner.backends.base import Array
from runner.backends.offloading import Offloader

XPU_IS_SYNCHRONOUS = hasattr(manipulation, "_NoopAsyncTask")


class AsyncLoader(Offloader):
    """It allocates the destination of each copy, from its pools, and orders its stream after the current one."""

    has_device_time = False  # the loader keeps its stream to itself

    def __init__(self, kind: str) -> None:
        on_xpu = kind == "xpu"
        self._loader = manipulation.create_xpu_async_load() if on_xpu else manipulation.create_async_load()
        self.mechanism = f"async_offload and async_reload with the {'XPU' if on_xpu else 'CUDA'} loader"
        if on_xpu and XPU_IS_SYNCHRONOUS:
            self.synchronous = "this version of paddle copies through NumPy on xpu"
        self._task: Any = None

    @staticmethod
    def serves(kind: str, index: int) -> bool:
        # The way through NumPy reloads to xpu:0, whichever device the tensor came from.
        return kind == "cuda" or (kind == "xpu" and not (XPU_IS_SYNCHRONOUS and index))

    def offload(self, source: Array) -> Array:
        parked, self._task = manipulation.async_offload(source, self._loader)
        return parked

    def reload(self, parked: Array) -> Array:
        reloaded, self._task = manipulation.async_reload(parked, self._loader)
        return reloaded

    def wait(self) -> None:
        if self._task is not None:
            self._task.cpu_wait()
