"""Arrays that the user made. Unlike a Backend, this changes no settings, so it serves in the user's own process too."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from runner.check.compare import identical


class LiveArrays:
    """The defaults are NumPy's."""

    kind: Any = np.ndarray
    queues_on_cpu = False  # a call returns before the work is done there too

    def device(self, array: Any) -> str:
        """As a task names it."""
        return "cpu"

    def dtype(self, array: Any) -> str:
        return str(array.dtype).rpartition(".")[2].lower()

    def clone(self, array: Any) -> Any:
        """With the same strides, which change both a function's speed and its mistakes."""
        if array.flags.forc or type(array) is not np.ndarray or array.dtype.hasobject:
            return array.copy(order="K")
        reaches = [(side - 1) * stride for side, stride in zip(array.shape, array.strides, strict=True)]
        memory = np.zeros(sum(map(abs, reaches)) + array.itemsize, np.uint8)
        copy = np.ndarray(array.shape, array.dtype, memory, -sum(min(each, 0) for each in reaches), array.strides)
        copy[...] = array
        return copy

    def read(self, array: Any) -> np.ndarray:
        return np.asarray(array)

    def equal(self, first: Any, second: Any) -> bool:
        """Without leaving the device, where the framework can."""
        return identical([self.read(first)], [self.read(second)])

    def size_bytes(self, array: Any) -> int:
        return math.prod(array.shape) * (array.element_size() if hasattr(array, "element_size") else array.itemsize)

    def is_plain(self, array: Any) -> bool:
        """A subclass could compute only when it is read."""
        return type(array) is self.kind

    def write(self, array: Any, source: Any) -> Any:
        """Into its own memory, from another array of its kind or of NumPy's, leaving as little trace as may be.

        A framework whose arrays cannot be written returns a new one instead.
        """
        array[...] = source

    def widened(self, array: Any) -> Any:
        """Of one that holds floats: a copy in float64."""
        return array.astype(np.float64)

    def forcing(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """The step, made to really compute what it returns."""
        return step

    def waiter(self, array: Any) -> Callable[[], None] | None:
        """What waits for its device, if that works in the background."""
        return None

    def threads(self) -> int:
        return pool_threads("blas") or 1


def pool_threads(user_api: str, prefix: str = "") -> int | None:
    """The size of a loaded library's thread pool: "blas" or "openmp"."""
    import threadpoolctl

    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == user_api]
    preferred = [pool for pool in pools if pool["prefix"].startswith(prefix)]
    return max((pool["num_threads"] for pool in preferred or pools), default=None)


def one_blas_thread() -> AbstractContextManager[Any]:
    return _openblas().limit(limits=1)


@functools.cache
def _openblas() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(internal_api="openblas")
