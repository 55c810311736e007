"""Runs NumPy, which is always installed. Its operations in float64 are the reference for every framework."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

from runner.backends.base import Array, Backend, Ops, Place
from runner.backends.live import pool_threads
from runner.core.errors import Skip
from runner.core.inputs import Values
from runner.core.task import Task

PYTHON_BYTES = 2**12  # A temporary allocation up to this size is taken to be Python's own objects, and not an array.


class NumpyOps(Ops, library=np):
    """Implements `Ops` with NumPy's functions, none of which is fused."""

    def matmul(self, x: Array, weight: Array, transposed: bool = False, out: Array = None) -> Array:
        return np.matmul(x, weight.swapaxes(-1, -2) if transposed else weight, out=out)

    def linear(self, x: Array, weight: Array, bias: Array) -> Array:
        # `x` is flattened to one matrix, because NumPy would multiply a stack of matrices one at a time.
        return (x.reshape(-1, x.shape[-1]) @ weight + bias).reshape(*x.shape[:-1], -1)

    def softmax(self, x: Array) -> Array:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def relu(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def sum(self, x: Array) -> Array:
        return x.sum(-1, keepdims=True)

    def mean(self, x: Array) -> Array:
        return x.mean(-1, keepdims=True)

    def silu(self, x: Array) -> Array:
        return x / (1 + np.exp(-x))

    def sigmoid(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-x))

    def rsqrt(self, x: Array) -> Array:
        return 1 / np.sqrt(x)

    add, multiply = np.add, np.multiply  # type: ignore[assignment]
    exp, log, sqrt, tanh = np.exp, np.log, np.sqrt, np.tanh  # type: ignore[assignment]


class NumpyBackend(Backend):
    """Implements `Backend` for NumPy, which has only a CPU, and no compiler or gradients."""

    name = "numpy"
    ops = NumpyOps()

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        if task.dtype in ("bfloat16", "float8_e4m3"):
            raise Skip(f"numpy has no {task.dtype}. Use dtype=float32, or another framework.")
        self.dtype = np.dtype(task.dtype)

    @classmethod
    def versions(cls) -> dict[str, str]:
        return {"numpy": np.__version__}

    def threads_used(self, has_matmul: bool) -> int | None:
        uses_blas = has_matmul and self.task.dtype != "float16"
        return pool_threads("blas") if uses_blas else 1

    def seed(self, seed: int) -> None:
        np.random.seed(seed)

    def array(self, values: Values, place: Place | None = None) -> Array:
        return values.stored()

    def tensor_bytes(self, run: Callable[[], Any]) -> int | None:
        if tracemalloc.is_tracing():
            return None
        tracemalloc.start()
        try:
            run()
            current_bytes, peak_bytes = tracemalloc.get_traced_memory()
            traces = tracemalloc.take_snapshot().traces
        finally:
            tracemalloc.stop()
        kept_bytes = sum(trace.size for trace in traces if trace.domain == np.lib.tracemalloc_domain)
        temporary_bytes = peak_bytes - current_bytes
        return kept_bytes + (temporary_bytes if temporary_bytes > PYTHON_BYTES else 0)

    def allocate(self, size_bytes: int, place: Place) -> Array:
        return np.empty(size_bytes, np.uint8)

    def share(self, name: str, memory: np.ndarray) -> Array:
        return memory

    def copy(self, destination: Array, source: Array) -> None:
        np.copyto(destination, source)

    def copy_to(self, place: Place, source: Array) -> Array:
        return source.copy()

    def copy_call(self, new: bool) -> str:
        return "ndarray.copy" if new else "numpy.copyto"
