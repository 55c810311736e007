"""Inspects, copies and waits for arrays that the user's code made.

Unlike a Backend, this changes none of the framework's settings, so it can be used in the user's own process too.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from runner.check.arrays import Chunked, LiveView, identical, in_memory
from runner.core.errors import Skip


class LiveArrays:
    """Handles one framework's arrays. This base class handles NumPy's."""

    kind: Any = np.ndarray  # This is the class of the framework's arrays.
    queues_on_cpu = False  # Even on a CPU, a call returns before its work is done.

    def device(self, array: Any) -> str:
        """Returns the array's device as a task names it, such as "cuda:1"."""
        return "cpu"

    def dtype(self, array: Any) -> str:
        return str(array.dtype).rpartition(".")[2].lower()

    def clone(self, array: Any) -> Any:
        """Returns a copy with the same strides, because strides affect both a function's speed and its bugs."""
        if array.flags.forc or type(array) is not np.ndarray or array.dtype.hasobject:
            return array.copy(order="K")
        # A view with gaps needs memory for all that it spans. An axis with a negative stride starts at its far end.
        spans = [(side - 1) * stride for side, stride in zip(array.shape, array.strides, strict=True)]
        memory = np.zeros(sum(map(abs, spans)) + array.itemsize, np.uint8)
        copy = np.ndarray(array.shape, array.dtype, memory, -sum(min(span, 0) for span in spans), array.strides)
        copy[...] = array
        return copy

    def read(self, array: Any) -> np.ndarray:
        """Returns the values as a NumPy array, which may share the array's memory."""
        return np.asarray(array)

    def chunked(self, array: Any) -> Chunked:
        """Returns a view for the checker. A framework that can read a part of an array cheaply overrides this."""
        whole = functools.cache(lambda: in_memory(self.read(array)))
        return LiveView(shape=self.shape(array), dtype=self.dtype(array), reader=lambda a, b: whole().read(a, b))

    def shape(self, array: Any) -> tuple[int, ...]:
        """Returns the shape of what `read` returns."""
        return tuple(array.shape)

    def is_deleted(self, array: Any) -> bool:
        """Says whether a call has taken the array's memory for its own output, which JAX calls donating it."""
        return False

    def equal(self, first: Any, second: Any) -> bool:
        """Says whether two arrays are equal. It compares them on the device if the framework can."""
        return identical([self.chunked(first)], [self.chunked(second)])

    def size_bytes(self, array: Any) -> int:
        return math.prod(array.shape) * (array.element_size() if hasattr(array, "element_size") else array.itemsize)

    def is_plain(self, array: Any) -> bool:
        """Says whether the array is of the framework's own class. A subclass could delay its work until it is read."""
        return type(array) is self.kind

    def write(self, array: Any, source: Any) -> Any:
        """Overwrites the array in place from another of its kind or from NumPy's, with as few side effects as possible.

        A framework whose arrays are immutable returns a new array instead.
        """
        if 0 in array.strides and array.size:  # A broadcast array is read-only, but the values that it repeats are not.
            index = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in array.strides)
            array, source = array[index], np.asarray(source)[index]
            array.flags.writeable = True
        array[...] = source

    def laid_out(self, array: Any, layout: str) -> Any:
        """Copies the values to new memory: "strided" leaves a gap after each, and "offset" one before them all."""
        if not isinstance(array, np.ndarray):
            raise Skip("the framework has no such layout")
        return laid_out(array, layout, lambda shape: np.zeros(shape, array.dtype))

    def widened(self, array: Any) -> Any:
        """Returns a float64 copy of an array of floats, or a complex128 copy of a complex one."""
        return array.astype(np.result_type(array, np.float64))

    def allowing_float64(self) -> AbstractContextManager[Any]:
        """Returns a context in which the framework computes in float64 wherever the code leaves that to it."""
        return nullcontext()

    def forcing(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps the step, on a lazy framework, so that it really computes what it returns."""
        return step

    def waiter(self, array: Any) -> Callable[[], None] | None:
        """Returns a function that waits for the array's device, or None if the device never works in the background."""
        return None

    def threads(self) -> int:
        """Returns how many CPU threads the framework uses."""
        return pool_threads("blas") or 1


def laid_out(array: Any, layout: str, zeros: Callable[[tuple[int, ...]], Any]) -> Any:
    """Implements `LiveArrays.laid_out` for a framework whose slices are views, as NumPy's are."""
    shape = tuple(array.shape)
    if layout == "strided" and shape:
        view = zeros((*shape[:-1], 2 * shape[-1]))[..., ::2]
    else:
        view = zeros((math.prod(shape) + 1,))[1:].reshape(shape)
    view[...] = array
    return view


def pool_threads(user_api: str, prefix: str = "") -> int | None:
    """Returns the size of a loaded library's thread pool. `user_api` is "blas" or "openmp".

    If several such libraries are loaded, those whose name starts with `prefix` are preferred.
    """
    import threadpoolctl

    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == user_api]
    preferred = [pool for pool in pools if pool["prefix"].startswith(prefix)]
    return max((pool["num_threads"] for pool in preferred or pools), default=None)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Returns a context in which OpenBLAS, which NumPy multiplies with, uses one thread."""
    return _openblas().limit(limits=1)


@functools.cache
def _openblas() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(internal_api="openblas")
