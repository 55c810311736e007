"""NumPy: always there, and in float64 the reference for all the others."""

from __future__ import annotations

import math

import numpy as np

from runner.backends.base import Array, Backend, Ops, Place
from runner.backends.live import pool_threads
from runner.core.errors import Skip
from runner.core.inputs import Values
from runner.core.task import Task


class NumpyOps(Ops):
    def add(self, a: Array, b: Array, out: Array) -> Array:
        return np.add(a, b, out=out)

    def multiply(self, a: Array, b: Array, out: Array) -> Array:
        return np.multiply(a, b, out=out)

    def matmul(self, x: Array, weight: Array, transposed: bool = False, out: Array = None) -> Array:
        return np.matmul(x, weight.T if transposed else weight, out=out)

    def linear(self, x: Array, weight: Array, bias: Array) -> Array:
        # As one matrix: NumPy would multiply a stack of them one at a time.
        return (x.reshape(-1, x.shape[-1]) @ weight + bias).reshape(*x.shape[:-1], -1)

    def attention(self, query: Array, key: Array, value: Array, heads: int) -> Array:
        q, k, v = (x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for x in (query, key, value))
        weights = self.softmax(q @ k.swapaxes(2, 3) / math.sqrt(q.shape[-1]))
        return (weights @ v).swapaxes(1, 2).reshape(query.shape)

    def softmax(self, x: Array) -> Array:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def relu(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def exp(self, x: Array) -> Array:
        return np.exp(x)


class NumpyBackend(Backend):
    name = "numpy"
    ops = NumpyOps()

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        if task.dtype == "bfloat16":
            raise Skip("numpy has no bfloat16. Use dtype=float16, or another framework.")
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
