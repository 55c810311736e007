"""The workloads as someone would time them by hand. It shares no code with tensorbench.

python plain_loop.py FRAMEWORK [operators] reads `WORKLOAD SIZE PASSES` lines, and answers each from a new process with
the seconds of one iteration.
"""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import plain_operators

Step = Callable[[], Any]
BATCH, SEQ, HEADS = 32, 32, 8


def operation(workload: str, n: int, put: Callable[[np.ndarray], Any], attend: Any, copier: Any) -> Step:
    def random(*shape: int, scale: float = 1.0) -> Any:
        return put((np.random.default_rng().random(shape, np.float32) * 2 - 1) * np.float32(scale))

    if workload == "pw":
        a, b = random(n), random(n)
        return lambda: a + b
    if workload == "mm":
        a, b = random(n, n), random(n, n)
        return lambda: a @ b
    if workload == "mm_pw":
        x, w, bias = random(64, n), random(n, n), random(1, n)
        return lambda: x @ w + bias + bias + bias + bias + bias
    if workload == "mha":
        x, value = random(BATCH, SEQ, n), random(BATCH, SEQ, n)
        return attend(x, value, [(random(n, n, scale=3 / math.sqrt(n)), random(n, scale=0.1)) for _ in range(4)])
    return copier(*(np.frombuffer(bytearray(os.urandom(4096)) * (n // 4096), np.uint8) for _ in range(2)))


def with_torch() -> Callable[[str, int], Step]:
    import torch
    import torch.nn.functional as F

    def attend(x: Any, value: Any, layers: list[Any]) -> Step:
        def step() -> Any:
            projected = (F.linear(source, *layer) for source, layer in zip((x, x, value), layers, strict=False))
            q, k, v = (each.view(BATCH, SEQ, HEADS, -1).transpose(1, 2) for each in projected)
            return F.linear(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(x.shape), *layers[3])

        return step

    def copier(first: np.ndarray, second: np.ndarray) -> Step:
        source, destination = torch.tensor(first), torch.tensor(second)
        return lambda: destination.copy_(source)

    return lambda workload, n: operation(workload, n, torch.tensor, attend, copier)


def with_paddle() -> Callable[[str, int], Step]:
    import paddle
    import paddle.nn.functional as F

    def attend(x: Any, value: Any, layers: list[Any]) -> Step:
        def step() -> Any:
            projected = (F.linear(source, *layer) for source, layer in zip((x, x, value), layers, strict=False))
            q, k, v = (each.reshape([BATCH, SEQ, HEADS, -1]) for each in projected)
            return F.linear(F.scaled_dot_product_attention(q, k, v).reshape(x.shape), *layers[3])

        return step

    def copier(first: np.ndarray, second: np.ndarray) -> Step:
        source, destination = paddle.to_tensor(first), paddle.to_tensor(second)
        return lambda: destination.copy_(source, True)

    return lambda workload, n: operation(workload, n, paddle.to_tensor, attend, copier)


def with_tinygrad() -> Callable[[str, int], Step]:
    from tinygrad import Device, Tensor

    def attend(x: Any, value: Any, layers: list[Any]) -> Step:
        def step() -> Any:
            projected = (source.linear(*layer) for source, layer in zip((x, x, value), layers, strict=False))
            q, k, v = (each.reshape(BATCH, SEQ, HEADS, -1).transpose(1, 2) for each in projected)
            return q.scaled_dot_product_attention(k, v).transpose(1, 2).reshape(x.shape).linear(*layers[3])

        return step

    def copier(first: np.ndarray, second: np.ndarray) -> Step:
        source, destination = Tensor(first, device="CPU:1").realize(), Tensor(second).realize()
        return lambda: destination.assign(source.to("CPU"))

    def make(workload: str, n: int) -> Step:
        lazy = operation(workload, n, lambda array: Tensor(array).realize(), attend, copier)
        return lambda: (lazy().realize(), Device["CPU"].synchronize())

    return make


def with_jax() -> Callable[[str, int], Step]:
    import jax
    import jax.numpy as jnp

    def attend(x: Any, value: Any, layers: list[Any]) -> Step:
        def step() -> Any:
            projected = (source @ w + bias for source, (w, bias) in zip((x, x, value), layers, strict=False))
            mixed = jax.nn.dot_product_attention(*(each.reshape(BATCH, SEQ, HEADS, -1) for each in projected))
            return mixed.reshape(x.shape) @ layers[3][0] + layers[3][1]

        return step

    def copier(first: np.ndarray, second: np.ndarray) -> Step:
        source, held = jnp.array(first), [jnp.array(second)]
        overwrite = jax.jit(lambda old, new: old.at[:].set(new), donate_argnums=0, keep_unused=True)

        def step() -> Any:
            held[0] = overwrite(held[0], source)
            return held[0]

        return step

    return lambda workload, n: operation(workload, n, jnp.array, attend, copier)


def with_numpy() -> Callable[[str, int], Step]:
    def attend(x: Any, value: Any, layers: list[Any]) -> Step:
        def linear(source: Any, layer: Any) -> Any:
            return source.reshape(BATCH * SEQ, -1) @ layer[0] + layer[1]

        def step() -> Any:
            projected = (linear(source, layer) for source, layer in zip((x, x, value), layers, strict=False))
            q, k, v = (each.reshape(BATCH, SEQ, HEADS, -1).swapaxes(1, 2) for each in projected)
            scores = q @ k.swapaxes(2, 3) / math.sqrt(q.shape[-1])
            weights = np.exp(scores - scores.max(-1, keepdims=True))
            return linear((weights / weights.sum(-1, keepdims=True) @ v).swapaxes(1, 2), layers[3])

        return step

    def copier(first: np.ndarray, second: np.ndarray) -> Step:
        source, destination = first.copy(), second.copy()
        return lambda: np.copyto(destination, source)

    return lambda workload, n: operation(workload, n, np.array, attend, copier)


def loop(step: Step, seconds: float) -> float:
    count, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        output = None
        output = step()
        count += 1
    if "jax" in sys.modules:
        sys.modules["jax"].block_until_ready(output)
    return (time.perf_counter() - start) / count


if __name__ == "__main__":
    are_operators = sys.argv[2:] == ["operators"]
    make = (vars(plain_operators) if are_operators else globals())[f"with_{sys.argv[1]}"]()
    for line in sys.stdin:
        if not (pid := os.fork()):
            workload, size, passes = line.split()
            step = make(workload, int(size), *[passes == "backward"] * are_operators)
            step()
            loop(step, 0.1)
            print(loop(step, 0.1), flush=True)
            os._exit(0)
        if os.waitpid(pid, 0)[1]:
            sys.exit(1)
