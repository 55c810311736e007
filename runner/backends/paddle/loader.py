"""Offloads through Paddle's own asynchronous loader, on CUDA and Kunlun."""

from __future__ import annotations

from typing import Any

from paddle.incubate.tensor import manipulation

from runner.backends.base import Array
from runner.backends.offloading import Offloader

# The versions of Paddle that have this class offload from Kunlun by a blocking copy through NumPy.
XPU_IS_SYNCHRONOUS = hasattr(manipulation, "_NoopAsyncTask")


class AsyncLoader(Offloader):
    """Wraps Paddle's loader.

    The loader allocates each copy's destination from its own pools, and orders its stream after the current stream.
    """

    has_device_time = False  # The loader does not expose its stream.

    def __init__(self, kind: str) -> None:
        on_xpu = kind == "xpu"
        self._loader = manipulation.create_xpu_async_load() if on_xpu else manipulation.create_async_load()
        self.mechanism = f"async_offload and async_reload with the {'XPU' if on_xpu else 'CUDA'} loader"
        if on_xpu and XPU_IS_SYNCHRONOUS:
            self.synchronous = "this version of paddle copies through NumPy on xpu"
        self._task: Any = None

    @staticmethod
    def supports(kind: str, index: int) -> bool:
        # The copy through NumPy always reloads to xpu:0, whichever device the tensor came from.
        return kind == "cuda" or (kind == "xpu" and (index == 0 or not XPU_IS_SYNCHRONOUS))

    def offload(self, source: Array) -> Array:
        offloaded, self._task = manipulation.async_offload(source, self._loader)
        return offloaded

    def reload(self, offloaded: Array) -> Array:
        reloaded, self._task = manipulation.async_reload(offloaded, self._loader)
        return reloaded

    def wait(self) -> None:
        if self._task is not None:
            self._task.cpu_wait()
